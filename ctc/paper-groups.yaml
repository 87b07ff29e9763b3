# Figure 3 (a, b) of Hu and Wang: one network for 16 frames, against one for each frame. Loot is not in that figure.
title: The paper profile, 16 frames
clips: [longdress_vox10_1300-1315, redandblack_vox10_1450-1465, loot_vox10_1000-1015]
run:
  tmnf-paper-group: all
  tmnf-paper: all
  gpcc-octree: [r01, r02, r03, r04, r05, r06]
anchors: [tmnf-paper, gpcc-octree]
