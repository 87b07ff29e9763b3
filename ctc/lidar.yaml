title: A LiDAR sweep, exact on grids of 512 to 4 mm
clips: [kitti_detection_000001]
run:
  tmnf-lidar: all
  gpcc-lidar: all
anchors: [gpcc-lidar, RENO]
