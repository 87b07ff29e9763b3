title: MPEG category 3, LiDAR maps and sweeps
clips: [cat3-fused, cat3-frame]
group: 1
run:
  tmnf: all
  gpcc-octree: all
anchors: [gpcc-octree]
