title: Owlii at 10 bits, 100 frames
clips: [basketball_player_vox10_1-100, dancer_vox10_1-100, exercise_vox10_1-100, model_vox10_1-100]
run:
  tmnf-group: all
anchors: [Unicorn-v1-inter, Unicorn-v3-inter, D-DPCC, V-PCC]
