// The headers that most of GDB's files include. Reading them is most of the work of compiling such a file.
#include "defs.h"

#include "arch-utils.h"
#include "block.h"
#include "breakpoint.h"
#include "cli/cli-cmds.h"
#include "cli/cli-style.h"
#include "expression.h"
#include "frame.h"
#include "gdbarch.h"
#include "gdbcore.h"
#include "gdbthread.h"
#include "gdbtypes.h"
#include "inferior.h"
#include "language.h"
#include "objfiles.h"
#include "observable.h"
#include "regcache.h"
#include "source.h"
#include "symtab.h"
#include "target.h"
#include "ui-out.h"
#include "value.h"

#ifdef FOR_PYTHON
#include "python/python-internal.h"
#endif
