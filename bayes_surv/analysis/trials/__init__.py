"""How an effect differs between the clusters of a meta-analysis, and what follows from that."""
