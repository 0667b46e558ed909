"""The edge paper's ranking: Entropy and CRITIC weights, then TOPSIS, MARCOS and SPOTIS."""
