"""Local disks and fsspec's file systems. Every call to them passes through this package."""
