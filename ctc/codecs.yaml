# The codecs that every condition can name. docs/ctc.md explains the keys and the placeholders.
codecs:
  tmnf:
    encode: >-
      {python} -P -m tmnf.cli.enc {options} --threads {threads} --json
      -i {input} -b {bitstream} -o {reconstruction}
    decode: "{python} -P -m tmnf.cli.dec --threads {threads} -b {bitstream} -o {decoded}"
    version: "{python} -P -m tmnf.cli.enc --version"
    complexity: "{python} -P -m tmnf.cli.complexity --threads {threads} --json {bitstream}"
    decoder_settings: [prior]
    json: true
    watch: ["{package}", "{cfg}"]
    ignore:
      [harness/*, process/*, report/*, shipped/*, render/*, baked/*, view/*, nerf/*,
       cli/ctc.py, cli/bdrate.py, cli/complexity.py, decoder/complexity.py, cli/pcerror.py, cli/view.py, cli/nerf.py]
    rates:
      r01: -c {cfg}/r01.yaml
      r02: -c {cfg}/r02.yaml
      r03: -c {cfg}/r03.yaml
      r04: -c {cfg}/r04.yaml
      r05: -c {cfg}/r05.yaml
      r06: -c {cfg}/r06.yaml
      lossless: -c {cfg}/lossless.yaml --geometry-only

  tmnf-fast:
    base: tmnf
    options: --preset fast

  # The frames of a clip in one stream, each predicted from the one before it.
  tmnf-group:
    base: tmnf
    options: --first-frame {first_frame} --frames {frames}

  # With colour and reflectance, on exact geometry.
  tmnf-colour:
    base: tmnf
    attributes: [colour, reflectance]
    rates:
      r01: -c {cfg}/lossless.yaml -c {cfg}/colour/r01.yaml
      r02: -c {cfg}/lossless.yaml -c {cfg}/colour/r02.yaml
      r03: -c {cfg}/lossless.yaml -c {cfg}/colour/r03.yaml
      r04: -c {cfg}/lossless.yaml -c {cfg}/colour/r04.yaml
      r05: -c {cfg}/lossless.yaml -c {cfg}/colour/r05.yaml
      r06: -c {cfg}/lossless.yaml -c {cfg}/colour/r06.yaml
      lossless: -c {cfg}/lossless.yaml

  tmnf-colour-lossy:
    base: tmnf-colour
    rates:
      r01: -c {cfg}/r01.yaml -c {cfg}/colour/r01.yaml
      r02: -c {cfg}/r02.yaml -c {cfg}/colour/r02.yaml
      r03: -c {cfg}/r03.yaml -c {cfg}/colour/r03.yaml
      r04: -c {cfg}/r04.yaml -c {cfg}/colour/r04.yaml
      r05: -c {cfg}/r05.yaml -c {cfg}/colour/r05.yaml
      r06: -c {cfg}/r06.yaml -c {cfg}/colour/r06.yaml

  # The paper profile: a network for each frame, or one for all the frames of a clip.
  tmnf-paper:
    base: tmnf
    complexity: ""
    rates:
      r01: -c {cfg}/paper/r01.yaml
      r02: -c {cfg}/paper/r02.yaml
      r03: -c {cfg}/paper/r03.yaml
      r04: -c {cfg}/paper/r04.yaml

  tmnf-paper-group:
    base: tmnf-paper
    options: --first-frame {first_frame} --frames {frames}

  # A sweep in metres, exact on a grid of each size.
  tmnf-lidar:
    base: tmnf
    options: -c {cfg}/lossless.yaml --geometry-only
    rates:
      512mm: --voxel-size 0.512
      256mm: --voxel-size 0.256
      128mm: --voxel-size 0.128
      64mm: --voxel-size 0.064
      32mm: --voxel-size 0.032
      16mm: --voxel-size 0.016
      8mm: --voxel-size 0.008
      4mm: --voxel-size 0.004

  # G-PCC geometry, with the common test conditions of tmc3 release 23. `mpeg_settings` adds those that depend on the
  # content's class and depth: the scales, the node sizes, and the planar, direct and angular modes.
  gpcc-octree: &tmc3
    encode: >-
      tmc3 --mode=0 --uncompressedDataPath={input} --compressedStreamPath={bitstream}
      --reconstructedDataPath={reconstruction} --firstFrameNum={first_frame} --frameCount={frames}
      --neighbourAvailBoundaryLog2=8 --intra_pred_max_node_size_log2=6
    decode: >-
      tmc3 --mode=1 --compressedStreamPath={bitstream} --reconstructedDataPath={decoded}
      --firstFrameNum={first_frame}
    version: tmc3 --help
    frame_bytes: Total frame size (\d+) B
    attribute_bytes: (color|reflectance)s bitstream size (\d+) B
    optional: true
    ply_only: true
    mpeg_settings: octree
    options: --trisoupNodeSizeLog2=0 --minQtbtSizeLog2=0
    rates:
      r01: --mergeDuplicatedPoints=1
      r02: --mergeDuplicatedPoints=1
      r03: --mergeDuplicatedPoints=1
      r04: --mergeDuplicatedPoints=1
      r05: --mergeDuplicatedPoints=1
      r06: --mergeDuplicatedPoints=1
      # MPEG's lossless condition keeps duplicates, which costs 0.8 % even without any. Both codecs merge them here.
      lossless: --mergeDuplicatedPoints=1 --positionQuantizationScale=1

  gpcc-trisoup:
    <<: *tmc3
    mpeg_settings: trisoup
    options: >-
      --inferredDirectCodingMode=0 --trisoupQuantizationBits=2
      --trisoupFineRayTracingEnabled=0 --trisoupImprovedEncoderEnabled=1
      --sliceMaxPointsTrisoup=1100000 --sliceMaxPoints=1000000 --sliceMinPoints=449000
    rates:
      r01: --trisoupCentroidResidualEnabled=1 --trisoupFaceVertexEnabled=1
      r02: --trisoupCentroidResidualEnabled=1 --trisoupFaceVertexEnabled=1
      r03: --trisoupCentroidResidualEnabled=1 --trisoupFaceVertexEnabled=1
      r04: --trisoupCentroidResidualEnabled=0 --trisoupFaceVertexEnabled=0

  # tmc3 cuts off fractions as it reads, so it reads metres in units of 10 micrometres and then rounds to the grid.
  gpcc-lidar:
    base: gpcc-octree
    decode: >-
      tmc3 --mode=1 --compressedStreamPath={bitstream} --reconstructedDataPath={decoded}
      --firstFrameNum={first_frame} --outputUnitLength=100000
    options: --mergeDuplicatedPoints=1 --inputScale=100000 --outputUnitLength=100000
    rates:
      512mm: --sequenceScale=0.00001953125
      256mm: --sequenceScale=0.0000390625
      128mm: --sequenceScale=0.000078125
      64mm: --sequenceScale=0.00015625
      32mm: --sequenceScale=0.0003125
      16mm: --sequenceScale=0.000625
      8mm: --sequenceScale=0.00125
      4mm: --sequenceScale=0.0025

  # G-PCC with colour, under the same conditions. --attribute takes the settings before it, so it comes last.
  gpcc-raht:
    base: gpcc-octree
    mpeg_settings: exact octree
    attributes: [colour]
    options: >-
      --mergeDuplicatedPoints=0 --positionQuantizationScale=1 --convertPlyColourspace=1 --transformType=0
      --qpChromaOffset=-1 --bitdepth=8 --attribute=color
    rates:
      r01: --qp=51 --rahtPredictionSearchRange=50000
      r02: --qp=46 --rahtPredictionSearchRange=50000
      r03: --qp=40 --rahtPredictionSearchRange=50000
      r04: --qp=34 --rahtPredictionSearchRange=50000
      r05: --qp=28 --rahtPredictionSearchRange=50000
      r06: --qp=22 --rahtPredictionSearchRange=50000
      # MPEG searches the full range at this point alone, which saves 0.02 %.
      lossless: --qp=4 --rahtPredictionSearchRange=50000 --integerHaar=1 --colourMatrix=8

  gpcc-predicting:
    base: gpcc-octree
    mpeg_settings: exact octree
    attributes: [colour]
    options: >-
      --mergeDuplicatedPoints=0 --positionQuantizationScale=1 --convertPlyColourspace=1 --transformType=1
      --numberOfNearestNeighborsInPrediction=3 --levelOfDetailCount=12 --intraLodPredictionSkipLayers=0
      --interComponentPredictionEnabled=0 --adaptivePredictionThreshold=64
      --qpChromaOffset=0 --bitdepth=8 --attribute=color
    rates:
      lossless: --qp=4 --colourMatrix=8

  gpcc-trisoup-raht:
    base: gpcc-trisoup
    attributes: [colour]
    options: >-
      --convertPlyColourspace=1 --transformType=0 --rahtPredictionSearchRange=50000
      --qpChromaOffset=-2 --bitdepth=8 --attribute=color
    rates:
      r01: --trisoupCentroidResidualEnabled=1 --trisoupFaceVertexEnabled=1 --qp=40
      r02: --trisoupCentroidResidualEnabled=1 --trisoupFaceVertexEnabled=1 --qp=34
      r03: --trisoupCentroidResidualEnabled=1 --trisoupFaceVertexEnabled=1 --qp=28
      r04: --trisoupCentroidResidualEnabled=0 --trisoupFaceVertexEnabled=0 --qp=22
