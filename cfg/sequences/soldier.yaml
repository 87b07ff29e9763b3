# The common test conditions' frame of soldier. Run in the folder where 8iVFBv2.7z was unpacked.
input: 8iVFBv2/soldier/Ply/soldier_vox10_0690.ply
