title: Lossless geometry and lossy colour, single frames
clips: [longdress_vox10_1300, loot_vox10_1200, redandblack_vox10_1550, soldier_vox10_0690]
run:
  tmnf-colour: [r01, r02, r03, r04, r05, r06]
  gpcc-raht: [r01, r02, r03, r04, r05, r06]
anchors: [gpcc-raht, Unicorn-v1-colour, DeepPCC]
