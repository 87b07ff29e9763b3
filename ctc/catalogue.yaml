# The sequences that every condition can name, beside those of mpeg/content.csv. docs/ctc.md explains the keys.
#
# 8i Voxelized Full Bodies, version 2: d'Eon, Harrison, Myers and Chou, WG11M40059, 2017.
# Download and licence: https://jpeg.org/plenodb/pc/8ilabs/
sequences:
  longdress_vox10:
    path: 8iVFBv2/longdress/Ply/longdress_vox10_%04d.ply
    normals: 8iVFBv2/longdress_n/longdress_vox10_%04d_n.ply
    frames: 1051-1350
    class: solid
    bit_depth: 10
    peak: 1023
    points:
      longdress_vox10_1300.ply: 857966
  loot_vox10:
    path: 8iVFBv2/loot/Ply/loot_vox10_%04d.ply
    normals: 8iVFBv2/loot_n/loot_vox10_%04d_n.ply
    frames: 1000-1299
    class: solid
    bit_depth: 10
    peak: 1023
    points:
      loot_vox10_1000.ply: 784142
      loot_vox10_1200.ply: 805285
  redandblack_vox10:
    path: 8iVFBv2/redandblack/Ply/redandblack_vox10_%04d.ply
    normals: 8iVFBv2/redandblack_n/redandblack_vox10_%04d_n.ply
    frames: 1450-1749
    class: solid
    bit_depth: 10
    peak: 1023
    points:
      redandblack_vox10_1550.ply: 757691
  soldier_vox10:
    path: 8iVFBv2/soldier/Ply/soldier_vox10_%04d.ply
    normals: 8iVFBv2/soldier_n/soldier_vox10_%04d_n.ply
    frames: 0536-0835
    class: solid
    bit_depth: 10
    peak: 1023
    points:
      soldier_vox10_0690.ply: 1089091

  # Owlii's dynamic human meshes: Xu, Lu and Wen, WG11M41658, 2017. MPEG's list has two of the four at 11 bits.
  exercise_vox11: {path: exercise_vox11/exercise_vox11_%08d.ply, frames: 1-600, class: solid, bit_depth: 11}
  model_vox11: {path: model_vox11/model_vox11_%08d.ply, frames: 1-600, class: solid, bit_depth: 11}
  # Papers on learned codecs often halve their coordinates, round down and merge the duplicates.
  basketball_player_vox10: {path: basketball_player_vox10_%08d.ply, frames: 1-600, class: solid, bit_depth: 10}
  dancer_vox10: {path: dancer_vox10_%08d.ply, frames: 1-600, class: solid, bit_depth: 10}
  exercise_vox10: {path: exercise_vox10_%08d.ply, frames: 1-600, class: solid, bit_depth: 10}
  model_vox10: {path: model_vox10_%08d.ply, frames: 1-600, class: solid, bit_depth: 10}

  # KITTI's object detection set (Geiger et al.), in metres, with the peak that RENO's authors use.
  kitti_detection_000001:
    path: training/velodyne/000001.bin
    class: cat3-frame
    bit_depth: 18
    peak: 59.7
    points:
      000001.bin: 120268
