# The common test conditions' frame of redandblack. Run in the folder where 8iVFBv2.7z was unpacked.
input: 8iVFBv2/redandblack/Ply/redandblack_vox10_1550.ply
