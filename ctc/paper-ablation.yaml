# Figure 4 and Table I of Hu and Wang, on longdress at 9 bits, which halves the time. D1 is against the 10-bit frame.
# For the full frame, take the options of `proposed` away.
title: The paper profile, ablation
codecs:
  proposed: {base: tmnf-paper, options: --voxel-size 2}
  m0: {base: proposed, options: "-c {cfg}/paper/m0.yaml"}
  m1: {base: proposed, options: "-c {cfg}/paper/m1.yaml"}
  m2: {base: proposed, options: "-c {cfg}/paper/m2.yaml"}
clips: [longdress_vox10_1300]
run: {proposed: all, m0: all, m1: all, m2: all}
anchors: [proposed]
