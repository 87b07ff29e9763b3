"""The paper profile: the codec of Hu and Wang (PCS 2022), which fits a network to each group."""
