"""The paper profile's encoder: Hu and Wang, "Learning Neural Volumetric Field", PCS 2022. Needs torch."""
