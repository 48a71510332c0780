"""The device while a program runs: its queue, its memory and its failures. Only this part imports PyOpenCL."""
