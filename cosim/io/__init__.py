"""Files, the cache, tables, XML, times, progress and signals."""
