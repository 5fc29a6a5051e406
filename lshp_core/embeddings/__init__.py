"""User embeddings: PV-DM and alternatives, clustering, 2-D layout and label prediction."""
