# Model M1 of Table I: the plain focal loss. Give it after a rate point: -c paper/r02 -c paper/m1
distance_weighting: false
