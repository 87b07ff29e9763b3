title: Lossy geometry and colour, single frames
clips: [longdress_vox10_1300, loot_vox10_1200, redandblack_vox10_1550, soldier_vox10_0690]
run:
  tmnf-colour-lossy: [r01, r02, r03, r04, r05, r06]
  gpcc-trisoup-raht: [r01, r02, r03, r04]
anchors: [gpcc-trisoup-raht]
