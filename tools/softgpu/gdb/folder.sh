# shellcheck shell=bash
# GDB's build folder, which `install` and `save` share:
#
#   original/         GDB's gdb/ folder, as released
#   source/           all of GDB, with the additions applied
#   build/            the objects
#   recipe/, dbgapi/  copies of what the build takes from the checkout and the prefix, so that any of them can use it
#   made-with         names the recipe and the system's compiler and headers
#   in-step           the hashes of the additions and of source/gdb when the two last agreed

# shellcheck source=tools/softgpu/common.sh
. "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")/../common.sh"
additions=$softgpu/gdb/additions
folder=$(realpath -m "${SOFTGPU_GDB_BUILD_DIR:-$cache/gdb-build}")

mark_in_step() { echo "$(hash_files "$additions" .) $(hash_files "$folder/source/gdb" .)" >"$folder/in-step"; }

additions_changed() { [[ $(cut -d' ' -f1 "$folder/in-step") != "$(hash_files "$additions" .)" ]]; }

has_unsaved_edits() {
  [[ -s $folder/in-step && $(cut -d' ' -f2 "$folder/in-step") != "$(hash_files "$folder/source/gdb" .)" ]]
}

# The first line of a file of edits. It guards their line numbers.
edits_heading() { echo "original $(sha256sum <"$1" | cut -d' ' -f1)"; }
