"""What the CPU and CUDA layers share: their interface, field layout, tables, message handling and the tuner."""
