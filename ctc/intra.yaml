title: Lossy geometry, single frames
clips: [longdress_vox10_1300, loot_vox10_1200, redandblack_vox10_1550, soldier_vox10_0690]
run:
  tmnf: [r01, r02, r03, r04, r05, r06]
  gpcc-trisoup: [r01, r02, r03, r04]
  gpcc-octree: [r01, r02, r03, r04, r05, r06]
anchors: [gpcc-trisoup, gpcc-octree, Unicorn-v1, Unicorn-v3]
