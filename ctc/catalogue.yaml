# The sequences that every condition can name. docs/ctc.md explains the keys.
#
# 8i Voxelized Full Bodies, version 2: d'Eon, Harrison, Myers and Chou, WG11M40059, 2017.
# Download and licence: https://jpeg.org/plenodb/pc/8ilabs/
sequences:
  longdress_vox10:
    path: 8iVFBv2/longdress/Ply/longdress_vox10_%04d.ply
    normals: 8iVFBv2/longdress_n/longdress_vox10_%04d_n.ply
    frames: 1051-1350
    bit_depth: 10
    peak: 1023
    points:
      longdress_vox10_1300.ply: 857966
  loot_vox10:
    path: 8iVFBv2/loot/Ply/loot_vox10_%04d.ply
    normals: 8iVFBv2/loot_n/loot_vox10_%04d_n.ply
    frames: 1000-1299
    bit_depth: 10
    peak: 1023
    points:
      loot_vox10_1000.ply: 784142
      loot_vox10_1200.ply: 805285
  redandblack_vox10:
    path: 8iVFBv2/redandblack/Ply/redandblack_vox10_%04d.ply
    normals: 8iVFBv2/redandblack_n/redandblack_vox10_%04d_n.ply
    frames: 1450-1749
    bit_depth: 10
    peak: 1023
    points:
      redandblack_vox10_1550.ply: 757691
  soldier_vox10:
    path: 8iVFBv2/soldier/Ply/soldier_vox10_%04d.ply
    normals: 8iVFBv2/soldier_n/soldier_vox10_%04d_n.ply
    frames: 0536-0835
    bit_depth: 10
    peak: 1023
    points:
      soldier_vox10_0690.ply: 1089091
