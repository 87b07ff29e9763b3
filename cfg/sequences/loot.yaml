# The common test conditions' frame of loot. Run in the folder where 8iVFBv2.7z was unpacked.
input: 8iVFBv2/loot/Ply/loot_vox10_1200.ply
