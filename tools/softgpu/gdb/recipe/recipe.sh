# shellcheck shell=bash
# Which GDB is built, and how. A change to any file of this folder costs a full build.

download_gdb() {
  download https://ftp.gnu.org/gnu/gdb/gdb-18.1.tar.xz \
    cd9fc3fe2b47743840e42c1592d3d87f8302eb18639c0b8b4ba0898002e2348f \
    pool/main/g/gdb/gdb_18.1.orig.tar.xz \
    ddd5627310aedbea90956a6a8774a6558eff2829750376c62b2742ffbac4e61c
}

# Runs in the folder build/, which lies beside source/, recipe/ and dbgapi/.
build_gdb() {
  local make=(make -j"${JOBS:-$(nproc)}" MAKEINFO=true)
  # dash starts much more quickly than bash, and configure and libtool start it thousands of times.
  export CONFIG_SHELL=/bin/sh
  export AMD_DBGAPI_CFLAGS=-I../../dbgapi/include AMD_DBGAPI_LIBS="-L$PWD/../dbgapi/lib -lamd-dbgapi"
  export PKG_CONFIG=true # The two variables above answer its only question.

  [[ -f Makefile ]] || ../source/configure --enable-targets=x86_64-pc-linux-gnu,amdgcn-amd-amdhsa \
    --with-amd-dbgapi=yes --with-python=/usr/bin/python3 --enable-tui --with-system-{readline,zlib} \
    --disable-{nls,sim,gdbserver,gprofng,werror,build-warnings,source-highlight,unit-tests,gdb-compile} \
    --disable-{libctf,libbacktrace} --without-{guile,debuginfod,babeltrace,intel-pt,zstd,lzma,xxhash} \
    CC=gcc CXX=clang++-19 CFLAGS='-O1 -g0' CXXFLAGS='-O1 -g0' CPPFLAGS= LDFLAGS=
  "${make[@]}" all-{bfd,gnulib,libdecnumber,libiberty,opcodes} configure-gdbsupport
  "${make[@]}" -C gdbsupport -f ../../recipe/gdbsupport.mk libgdbsupport.a
  "${make[@]}" configure-gdb

  # GDB finds the debugger library of whichever prefix it is copied to. The file saves quoting for make and libtool.
  echo "-rpath \$ORIGIN/../lib" >gdb/rpath
  "${make[@]}" -C gdb -f ../../recipe/gdb.mk RECIPE=../../recipe LDFLAGS='-fuse-ld=lld -Wl,@rpath' gdb
  "${make[@]}" -C gdb/data-directory
}
