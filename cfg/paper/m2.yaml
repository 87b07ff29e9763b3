# Model M2 of Table I: as M1, and the weights themselves are coded. Give it after a rate point: -c paper/r02 -c paper/m2
distance_weighting: false
init_separation: false
