# Each coding tool switched off alone, against the default preset.
title: Tool-off tests
codecs:
  no-search: {base: tmnf, options: --set octree_search=false}
  # Refinement has no effect where no latents are sent, so those rate points are the default's.
  no-refinement:
    base: tmnf
    rates:
      r01: -c {cfg}/r01.yaml
      r02: -c {cfg}/r02.yaml --set latent_refinement=false
      r03: -c {cfg}/r03.yaml
      r04: -c {cfg}/r04.yaml --set latent_refinement=false
      r05: -c {cfg}/r05.yaml --set latent_refinement=false
      r06: -c {cfg}/r06.yaml --set latent_refinement=false
  no-latents: {base: tmnf, options: --set latents=false}
  no-update: {base: tmnf, options: --set weight_update=false}
clips: [longdress_vox10_1300, loot_vox10_1200, redandblack_vox10_1550, soldier_vox10_0690]
run:
  tmnf: all
  no-search: [r01, r02, r03, r04, r05, r06]
  no-refinement: [r01, r02, r03, r04, r05, r06]
  no-latents: [r01, r02, r03, r04, r05, r06]
  no-update: all
anchors: [tmnf]
