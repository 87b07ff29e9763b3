# Colour and reflectance at about the Y-PSNR of G-PCC's QP 28. Give it after the geometry's config: -c r03 -c colour/r05
attribute_coding: lossy
attribute_qp: 28
