# Figure 3 of Hu and Wang, single frames.
title: The paper profile, single frames
clips: [longdress_vox10_1300, loot_vox10_1200, redandblack_vox10_1550, soldier_vox10_0690]
run:
  tmnf-paper: all
  gpcc-octree: [r01, r02, r03, r04, r05, r06]
anchors: [gpcc-octree]
