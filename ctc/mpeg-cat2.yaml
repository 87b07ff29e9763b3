title: MPEG category 2, dynamic objects
clips: [cat2-A, cat2-B, cat2-C]
group: 16
run:
  tmnf-group: all
  gpcc-trisoup: all
  gpcc-octree: all
anchors: [gpcc-trisoup, gpcc-octree]
