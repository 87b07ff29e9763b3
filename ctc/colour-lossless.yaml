title: Lossless geometry and colour, single frames
clips: [longdress_vox10_1300, loot_vox10_1200, redandblack_vox10_1550, soldier_vox10_0690]
run:
  tmnf-colour: [lossless]
  gpcc-predicting: [lossless]
  gpcc-raht: [lossless]
anchors: [gpcc-predicting, gpcc-raht, Unicorn-v1-colour, DALD-PCAC]
