title: Owlii at 11 bits, single frames
clips: [basketball_player_vox11_00000200, dancer_vox11_00000001, exercise_vox11_1, model_vox11_1]
run:
  tmnf: all
  gpcc-trisoup: all
  gpcc-octree: all
anchors: [gpcc-trisoup, gpcc-octree, SparsePCGC, Unicorn-v3]
