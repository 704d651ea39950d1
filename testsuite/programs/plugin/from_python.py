"""Loads the plugin by itself, and then runs an OpenACC library whose libgomp is not in the global scope."""

import ctypes
import sys

plugin = ctypes.CDLL("libgomp-plugin-nvptx.so.1")
plugin.GOMP_OFFLOAD_get_name.restype = ctypes.c_char_p
print(plugin.GOMP_OFFLOAD_get_name().decode())
sys.exit(ctypes.CDLL(sys.argv[1], mode=ctypes.RTLD_LOCAL).main())
