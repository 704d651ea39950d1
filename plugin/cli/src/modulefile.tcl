#%Module1.0
module-whatis "Runs GCC's OpenACC and OpenMP offloading faster on a GPU, or on all CPU cores without one"

# This file is PREFIX/share/modules/modulefiles/oxacc/VERSION, wherever PREFIX has been moved to.
set prefix [file normalize [file join $ModulesCurrentModulefile .. .. .. .. ..]]

prepend-path PATH $prefix/bin
prepend-path LD_LIBRARY_PATH $prefix/lib/oxacc/plugin
