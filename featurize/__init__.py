"""Data sets and readers, frozen backbones, Parquet shards."""
