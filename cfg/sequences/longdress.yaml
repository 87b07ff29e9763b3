# The common test conditions' frame of longdress. Run in the folder where 8iVFBv2.7z was unpacked.
input: 8iVFBv2/longdress/Ply/longdress_vox10_1300.ply
