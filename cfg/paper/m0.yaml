# Model M0 of Table I: no rate loss. Give it after a rate point: -c paper/r02 -c paper/m0
rate_loss: false
