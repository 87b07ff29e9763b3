title: MPEG category 1, static objects and scenes
clips: [solid, dense, sparse, scant]
run:
  tmnf: all
  gpcc-trisoup: all
  gpcc-octree: all
anchors: [gpcc-trisoup, gpcc-octree]
