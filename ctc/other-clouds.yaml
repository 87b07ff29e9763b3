# Clouds unlike 8iVFB. docs/results.md says where they are from.
title: Noisy, sparse and LiDAR clouds
sequences:
  phil10_0096: {path: phil10_0096.ply, bit_depth: 10, points: {phil10_0096.ply: 1575206}}
  bumbameuboi_vox10: {path: bumbameuboi_vox10.ply, class: sparse, bit_depth: 10, points: {bumbameuboi_vox10.ply: 523174}}
  # MPEG's lossless settings for sweeps suit its angular mode, which needs a calibration. Those for sparse content do not.
  kitti_11_000000_q20mm:
    {path: kitti_11_000000_q20mm.ply, class: sparse, bit_depth: 13, points: {kitti_11_000000_q20mm.ply: 122027}}
run:
  tmnf: all
  gpcc-octree: all
anchors: [gpcc-octree]
