title: Lossless geometry, single frames
clips: [longdress_vox10_1300, loot_vox10_1200, redandblack_vox10_1550, soldier_vox10_0690]
run:
  tmnf: [lossless]
  gpcc-octree: [lossless]
anchors: [gpcc-octree, Unicorn-v1, Unicorn-v3]
