"""The whole job: from a table or embeddings to segments that explain themselves."""
