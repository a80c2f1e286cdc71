/* Frames of AMD GPU code that upstream LLVM compiled.

   This file is part of softgpu's patch to GDB.

   This program is free software; you can redistribute it and/or modify
   it under the terms of the GNU General Public License as published by
   the Free Software Foundation; either version 3 of the License, or
   (at your option) any later version.

   This program is distributed in the hope that it will be useful,
   but WITHOUT ANY WARRANTY; without even the implied warranty of
   MERCHANTABILITY or FITNESS FOR A PARTICULAR PURPOSE.  See the
   GNU General Public License for more details.

   You should have received a copy of the GNU General Public License
   along with this program.  If not, see <http://www.gnu.org/licenses/>.  */

/* That compiler emits no call frame information, so the unwinder works
   it out: it follows a function's instructions from the entry, tracking
   where the values that registers had on entry have been copied to.

   The conventions: s[30:31] holds the return address, s32 the stack
   pointer and s33 the frame pointer; both are private_lane addresses,
   and the stack grows upward from 0.  On gfx90a they count the bytes of
   the whole wave instead, and buffer instructions reach the stack.
   Scalar registers are saved in single lanes of vector registers, which
   in turn are saved with exec set to all ones.  */

#include "rocm-query.h"

#include "amdgpu-tdep.h"
#include "dwarf2/frame.h"
#include "extract-store-integer.h"
#include "frame-unwind.h"
#include "gdbcore.h"
#include "language.h"
#include "objfiles.h"
#include "regcache.h"
#include "value.h"

#include <map>
#include <set>

namespace {

/* Registers, as this file numbers them.  */

enum
{
  NO_REG = -1,
  RETURN_LO = 30,
  RETURN_HI = 31,
  SP = 32,
  FP = 33,
  VCC = 106,
  EXEC = 126,
  V0 = 256,
  FIRST_CALLEE_SAVED_V = V0 + 40,
  A0 = 512,
  REG_LIMIT = 768,
};

constexpr int lane_size = 4;
constexpr int max_wave_size = 64;

/* The number of lanes of the current wave.  */

int
wave_size ()
{
  thread_info *tp = rocm_current_wave ();
  return (tp == nullptr ? max_wave_size
	  : (rocm_wave_query<size_t> (tp, AMD_DBGAPI_WAVE_INFO_LANE_COUNT)
	     .value_or (max_wave_size)));
}

/* By how much the stack pointer grows for each byte of a lane's stack.  */

uint32_t
stack_scale (gdbarch *gdbarch)
{
  return (gdbarch_bfd_arch_info (gdbarch)->mach == bfd_mach_amdgcn_gfx90a
	  ? max_wave_size : 1);
}

/* The value ((REG + BIAS) & MASK) + OFFSET, REG standing for what that
   register held on entry; or an unknown value, if REG is NO_REG.  */

struct scalar
{
  int reg = NO_REG;
  uint32_t offset = 0, bias = 0, mask = ~0u;

  auto key () const
  { return std::tie (reg, offset, bias, mask); }
  bool operator== (const scalar &other) const
  { return key () == other.key (); }
  bool operator< (const scalar &other) const
  { return key () < other.key (); }

  scalar plus (uint32_t n) const
  { return reg == NO_REG ? *this : scalar { reg, offset + n, bias, mask }; }
  uint32_t given (uint32_t entry) const
  { return ((entry + bias) & mask) + offset; }
};

/* The contents of all lanes of a vector register or stack slot: what
   REG held on entry, or else LANES and nothing known of the rest.  */

struct wide
{
  int reg = NO_REG;
  std::map<int, scalar> lanes;

  bool operator== (const wide &other) const
  { return reg == other.reg && lanes == other.lanes; }

  /* Keep only what OTHER agrees with.  */
  void meet (const wide &other)
  {
    if (reg != other.reg)
      reg = NO_REG;
    for (auto it = lanes.begin (); it != lanes.end ();)
      {
	auto theirs = other.lanes.find (it->first);
	bool agreed = theirs != other.lanes.end () && *theirs == *it;
	it = agreed ? std::next (it) : lanes.erase (it);
      }
  }
};

/* Where the active lanes of a vector register were copied: to register
   HOLDER, or else to the stack slot at ADDRESS.  */

struct partial_save
{
  int holder = NO_REG;
  scalar address;

  bool operator== (const partial_save &other) const
  { return holder == other.holder && address == other.address; }
};

struct operand
{
  int reg = NO_REG;
  int count = 0;
  std::optional<uint32_t> number;
};

struct instruction
{
  CORE_ADDR address = 0;
  std::string name;
  std::vector<operand> operands;

  /* The "offset:N" modifier, and the size of a stack slot, both in the
     stack pointer's units.  */
  uint32_t offset = 0, slot_size = lane_size;

  /* What the second half of a dual instruction writes.  */
  operand second_destination;
  std::optional<CORE_ADDR> branch_target;

  bool falls_through () const
  {
    return (name != "s_branch" && name != "s_setpc_b64"
	    && !startswith (name, "s_endpgm"));
  }
};

/* What is known at one point of a function.  */

struct machine
{
  /* Registers that are not listed are as they were on entry.  */
  std::map<int, scalar> scalars;
  std::map<int, wide> vectors;

  /* By address, the stack slots that hold something of interest.  */
  std::map<scalar, wide> slots;

  /* By register, the first such copy of its value on entry.  */
  std::map<int, partial_save> partial_saves;

  /* Whether exec is all ones; and the register pair in which a spill
     sequence has set the true mask aside.  */
  bool all_lanes = false;
  int exec_copy = NO_REG;

  scalar get (int reg) const
  {
    auto it = scalars.find (reg);
    return it != scalars.end () ? it->second : scalar { reg };
  }

  scalar get (const operand &op) const
  { return op.reg != NO_REG && op.reg < VCC ? get (op.reg) : scalar {}; }

  wide get_wide (int reg) const
  {
    auto it = vectors.find (reg);
    return it != vectors.end () ? it->second : wide { reg };
  }

  bool operator== (const machine &other) const
  {
    return (scalars == other.scalars && vectors == other.vectors
	    && slots == other.slots && partial_saves == other.partial_saves
	    && all_lanes == other.all_lanes && exec_copy == other.exec_copy);
  }

  void clobber (const operand &op);
  void execute (const instruction &insn);
  void meet (const machine &other);
};

void
machine::clobber (const operand &op)
{
  for (int reg = op.reg; reg < op.reg + op.count; reg++)
    if (reg >= V0)
      vectors[reg] = {};
    else if (reg >= EXEC)
      {
	all_lanes = false;
	exec_copy = NO_REG;
      }
    else
      scalars[reg] = {};
}

void
machine::execute (const instruction &insn)
{
  const std::string &name = insn.name;
  auto has = [&] (const char *part)
    { return name.find (part) != std::string::npos; };

  std::vector<operand> ops = insn.operands;
  ops.resize (std::max<size_t> (ops.size (), 3));
  const operand &d = ops[0], &a = ops[1], &b = ops[2];
  bool to_scalar = d.reg != NO_REG && d.reg < VCC;
  bool whole_words = (has ("dword") || has ("_b32") || has ("_b64")
		      || has ("_b96") || has ("_b128"));

  clobber (insn.second_destination);

  if (has ("saveexec"))
    {
      clobber (d);
      bool spill = a.number == ~0u;
      all_lanes = spill && startswith (name, "s_or_saveexec");
      exec_copy = spill ? d.reg : NO_REG;
    }
  else if (startswith (name, "s_mov_b") && d.reg == EXEC && a.number == ~0u)
    all_lanes = true;
  else if (name == "s_mov_b32" && to_scalar)
    scalars[d.reg] = get (a);
  else if (name == "s_mov_b64" && to_scalar && a.reg != NO_REG && a.reg < VCC)
    {
      scalar low = get (a.reg), high = get (a.reg + 1);
      scalars[d.reg] = low;
      scalars[d.reg + 1] = high;
    }
  else if ((name == "s_add_i32" || name == "s_add_u32") && to_scalar
	   && b.number)
    scalars[d.reg] = get (a).plus (*b.number);
  else if (name == "s_addk_i32" && to_scalar && a.number)
    scalars[d.reg] = get (d).plus ((int16_t) *a.number);
  else if ((name == "s_and_b32" || name == "s_andn2_b32"
	    || name == "s_and_not1_b32") && to_scalar
	   && b.number && get (a).reg == SP && get (a).mask == ~0u)
    scalars[d.reg] = { SP, 0, get (a).offset,
		       name == "s_and_b32" ? *b.number : ~*b.number };
  else if (name == "v_writelane_b32" && d.reg >= V0 && b.number)
    {
      wide contents = { NO_REG, get_wide (d.reg).lanes };
      if (get (a).reg != NO_REG)
	contents.lanes[*b.number] = get (a);
      else
	contents.lanes.erase (*b.number);
      vectors[d.reg] = std::move (contents);
    }
  else if (name == "v_readlane_b32" && to_scalar && a.reg >= V0 && b.number)
    scalars[d.reg] = get_wide (a.reg).lanes[*b.number];
  else if ((startswith (name, "v_mov_b32") || startswith (name, "v_accvgpr_"))
	   && all_lanes && d.reg >= V0 && a.reg >= V0)
    vectors[d.reg] = get_wide (a.reg);
  else if (startswith (name, "v_accvgpr_write") && a.reg >= V0)
    {
      if (get_wide (a.reg).reg == a.reg)
	partial_saves.try_emplace (a.reg, partial_save { d.reg, {} });
      clobber (d);
    }
  else if (startswith (name, "scratch_store"))
    {
      /* The operands are: vector address, data, scalar address.  */
      scalar address = d.reg == NO_REG ? get (b).plus (insn.offset) : scalar {};
      for (int i = 0; i < a.count && address.reg == SP; i++)
	{
	  scalar slot = address.plus (insn.slot_size * i);
	  wide contents = get_wide (a.reg + i);
	  if (all_lanes && whole_words)
	    slots[slot] = contents;
	  else
	    {
	      slots.erase (slot);
	      if (contents.reg == a.reg + i)
		partial_saves.try_emplace (contents.reg,
					   partial_save { NO_REG, slot });
	    }
	}
    }
  else if (startswith (name, "scratch_load") && whole_words && d.count == 1
	   && all_lanes && a.reg == NO_REG)
    {
      auto slot = slots.find (get (b).plus (insn.offset));
      vectors[d.reg] = slot != slots.end () ? slot->second : wide {};
    }
  else if (!has ("_store") && !has ("ds_write") && !has ("s_cmp")
	   && !has ("s_bitcmp") && !has ("s_setpc"))
    {
      /* Calls end up here too.  A callee is taken to preserve all but
	 the return address: the compiler knows which registers it
	 really leaves alone, and saves nothing in the others.  */
      if (!has ("v_cmpx") || insn.operands.size () > 2)
	clobber (d);
      if (has ("_co_") || has ("v_mad_u64") || has ("v_mad_i64")
	  || has ("v_div_scale") || has ("v_swap"))
	clobber (a);
      if (has ("v_cmpx"))
	clobber ({ EXEC, 1 });
    }
}

void
machine::meet (const machine &other)
{
  for (const auto &[reg, theirs] : other.scalars)
    scalars.try_emplace (reg, scalar { reg });
  for (auto &[reg, ours] : scalars)
    if (!(ours == other.get (reg)))
      ours = {};

  for (const auto &[reg, theirs] : other.vectors)
    vectors.try_emplace (reg, wide { reg });
  for (auto &[reg, ours] : vectors)
    ours.meet (other.get_wide (reg));

  for (auto &[address, ours] : slots)
    {
      auto theirs = other.slots.find (address);
      ours.meet (theirs != other.slots.end () ? theirs->second : wide {});
    }

  /* These only ever suggest values, so one path's word is enough.  */
  partial_saves.insert (other.partial_saves.begin (),
			other.partial_saves.end ());

  all_lanes &= other.all_lanes;
  if (exec_copy != other.exec_copy)
    exec_copy = NO_REG;
}

/* Parse TEXT, such as "s33", "v[2:3]" or "-16".  */

operand
parse_operand (const std::string &text)
{
  operand op;
  char file, more;
  int first, last;
  char *end;

  if (startswith (text, "exec"))
    op = { EXEC, 1 };
  else if (text == "vcc")
    op = { VCC, 2 };
  else if (text == "vcc_lo" || text == "vcc_hi")
    op = { VCC + (text == "vcc_hi"), 1 };
  else if (uint32_t n = strtoll (text.c_str (), &end, 0); *end == '\0')
    op.number = n;
  else
    {
      if (sscanf (text.c_str (), "%c%d%c", &file, &first, &more) == 2)
	last = first;
      else if (sscanf (text.c_str (), "%c[%d:%d]", &file, &first, &last) != 3)
	return op;

      if (file == 's' || file == 'v' || file == 'a')
	op = { first + (file == 's' ? 0 : file == 'v' ? V0 : A0),
	       last - first + 1 };
    }
  return op;
}

/* Decode CODE, which is at ADDRESS.  */

std::vector<instruction>
decode (gdbarch *gdbarch, CORE_ADDR address,
	gdb::array_view<const gdb_byte> code)
{
  std::vector<instruction> result;
  amd_dbgapi_architecture_id_t architecture;
  if (amd_dbgapi_get_architecture (gdbarch_bfd_arch_info (gdbarch)->mach,
				   &architecture) != AMD_DBGAPI_STATUS_SUCCESS)
    return result;

  while (code.size () >= 4)
    {
      instruction &insn = result.emplace_back ();
      insn.address = address;

      amd_dbgapi_size_t size
	= std::min<size_t> (code.size (), gdbarch_max_insn_length (gdbarch));
      char *text;
      size_t second_half = 0;
      if (amd_dbgapi_disassemble_instruction (architecture, address, &size,
					      code.data (), &text, nullptr,
					      nullptr)
	  != AMD_DBGAPI_STATUS_SUCCESS)
	size = 4;
      else
	{
	  gdb::unique_xmalloc_ptr<char> holder (text);
	  char *rest;
	  for (char *word = strtok_r (text, " \t,", &rest); word != nullptr;
	       word = strtok_r (nullptr, " \t,", &rest))
	    if (insn.name.empty ())
	      insn.name = word;
	    else if (startswith (word, "offset:"))
	      insn.offset = strtol (word + strlen ("offset:"), nullptr, 0);
	    else
	      {
		if (strcmp (word, "::") == 0)
		  second_half = insn.operands.size ();
		insn.operands.push_back (parse_operand (word));
	      }
	}

      if (const char *half = insn.name.c_str (); startswith (half, "v_dual"))
	insn.second_destination = insn.operands[second_half + 2];
      else if ((startswith (half, "buffer_load")
		|| startswith (half, "buffer_store"))
	       && insn.operands.size () >= 4 && insn.operands[2].reg == 0
	       && stack_scale (gdbarch) != 1)
	{
	  /* s[0:3] describes the stack.  Give it the form of a scratch
	     instruction.  */
	  insn.operands.erase (insn.operands.begin () + 2);
	  if (startswith (half, "buffer_store"))
	    std::swap (insn.operands[0], insn.operands[1]);
	  insn.name.replace (0, strlen ("buffer"), "scratch");
	  insn.offset *= stack_scale (gdbarch);
	  insn.slot_size *= stack_scale (gdbarch);
	}

      if (insn.name == "s_branch" || startswith (insn.name, "s_cbranch"))
	insn.branch_target
	  = address + 4 + 4 * (int16_t) (code[0] | code[1] << 8);

      address += size;
      code = code.slice (size);
    }
  return result;
}

class function
{
public:
  function (gdbarch *gdbarch, CORE_ADDR start, CORE_ADDR end);

  /* What is known at PC, reached from the instruction that WITHIN is
     part of; or null if the entry does not visibly lead there.  */
  std::shared_ptr<const machine> state_at (CORE_ADDR within, CORE_ADDR pc);

  /* The start of the basic block that holds PC.  */
  CORE_ADDR block_of (CORE_ADDR pc) const
  { return *std::prev (m_blocks.upper_bound (pc)); }

  const CORE_ADDR start;

  /* Where the arguments have been stored.  */
  CORE_ADDR prologue_end;
  bool kernel = false;

private:
  std::vector<instruction>::const_iterator find (CORE_ADDR address) const
  {
    return std::partition_point (m_code.begin (), m_code.end (),
				 [=] (const instruction &insn)
				   { return insn.address < address; });
  }

  std::vector<instruction> m_code;
  std::set<CORE_ADDR> m_blocks;
  std::map<CORE_ADDR, machine> m_block_states;

  /* Answers of state_at; the same few are asked for in lane after
     lane.  */
  std::map<std::pair<CORE_ADDR, CORE_ADDR>, std::shared_ptr<machine>> m_cache;
};

function::function (gdbarch *gdbarch, CORE_ADDR start, CORE_ADDR end)
  : start (start), prologue_end (gdbarch_skip_prologue (gdbarch, start))
{
  /* A kernel is a function with a descriptor.  */
  bound_minimal_symbol symbol = lookup_minimal_symbol_by_pc (start);
  if (symbol.minsym != nullptr)
    {
      std::string name = symbol.minsym->linkage_name () + std::string (".kd");
      kernel = lookup_minimal_symbol (current_program_space, name.c_str (),
				      symbol.objfile).minsym != nullptr;
    }
  if (thread_info *tp = rocm_current_wave ())
    kernel |= rocm_kernel_entry (tp) == start;

  gdb::byte_vector bytes (end - start);
  read_memory (start, bytes.data (), bytes.size ());
  m_code = decode (gdbarch, start, bytes);

  m_blocks.insert (start);
  for (size_t i = 0; i < m_code.size (); i++)
    {
      const instruction &insn = m_code[i];
      if (insn.branch_target.has_value ())
	m_blocks.insert (*insn.branch_target);
      if ((insn.branch_target.has_value () || !insn.falls_through ())
	  && i + 1 < m_code.size ())
	m_blocks.insert (m_code[i + 1].address);
    }

  std::set<CORE_ADDR> pending;
  auto flow_to = [&] (CORE_ADDR block, const machine &state)
    {
      if (block < start || block >= end)
	return;

      auto [it, is_new] = m_block_states.try_emplace (block, state);
      if (!is_new)
	{
	  machine before = it->second;
	  it->second.meet (state);
	  if (it->second == before)
	    return;
	}
      pending.insert (block);
    };

  flow_to (start, {});
  while (!pending.empty ())
    {
      CORE_ADDR block = pending.extract (pending.begin ()).value ();
      machine state = m_block_states[block];
      for (auto insn = find (block); insn != m_code.end (); ++insn)
	{
	  if (insn->address != block && m_blocks.count (insn->address) != 0)
	    {
	      flow_to (insn->address, state);
	      break;
	    }

	  state.execute (*insn);
	  if (insn->branch_target.has_value ())
	    flow_to (*insn->branch_target, state);
	  if (!insn->falls_through ())
	    break;
	}
    }
}

std::shared_ptr<const machine>
function::state_at (CORE_ADDR within, CORE_ADDR pc)
{
  auto block = m_block_states.find (block_of (within));
  if (block == m_block_states.end ())
    return nullptr;

  if (m_cache.size () > 256)
    m_cache.clear ();

  std::shared_ptr<machine> &state = m_cache[{ block->first, pc }];
  if (state == nullptr)
    {
      state = std::make_shared<machine> (block->second);
      for (auto insn = find (block->first);
	   insn != m_code.end () && insn->address < pc; ++insn)
	state->execute (*insn);
    }
  return state;
}

const registry<objfile>::key<std::map<CORE_ADDR, function>> functions_key;

/* The function that holds PC, or null.  */

function *
function_at (gdbarch *gdbarch, CORE_ADDR pc)
{
  obj_section *section = find_pc_section (pc);
  CORE_ADDR start, end;
  if (section == nullptr || !is_amdgpu_arch (section->objfile->arch ())
      || !find_pc_partial_function (pc, nullptr, &start, &end))
    return nullptr;

  auto &functions = functions_key.try_emplace (section->objfile);
  return &functions.try_emplace (start, gdbarch, start, end).first->second;
}

/* Where a frame is in its function.  Both members may be null.  */

struct position
{
  explicit position (const frame_info_ptr &frame)
  {
    CORE_ADDR within = get_frame_address_in_block (frame);
    func = function_at (get_frame_arch (frame), within);
    if (func != nullptr)
      state = func->state_at (within, get_frame_pc (frame));
  }

  function *func;
  std::shared_ptr<const machine> state;
};

/* This file's register numbers, to and from GDB's.  */

struct register_numbers
{
  explicit register_numbers (gdbarch *gdbarch)
    : m_largest (REG_LIMIT, -1), m_smallest (REG_LIMIT, -1)
  {
    for (const std::string &name
	   : get_amdgpu_gdbarch_tdep (gdbarch)->register_names)
      {
	int regnum = from_gdb.size (), reg = parse_operand (name).reg;
	from_gdb.push_back (reg);
	if (reg == NO_REG)
	  continue;

	int &largest = m_largest[reg], &smallest = m_smallest[reg];
	int size = register_size (gdbarch, regnum);
	if (largest == -1 || size > register_size (gdbarch, largest))
	  largest = regnum;
	if (smallest == -1 || size < register_size (gdbarch, smallest))
	  smallest = regnum;
      }
  }

  /* Of two registers of one name, the smaller is the wave32 one.  */
  int to_gdb (int reg) const
  {
    return (m_largest[reg] == m_smallest[reg] || wave_size () == max_wave_size
	    ? m_largest[reg] : m_smallest[reg]);
  }

  std::vector<int> from_gdb;

private:
  std::vector<int> m_largest, m_smallest;
};

const registry<gdbarch>::key<register_numbers> numbers_key;

const register_numbers &
numbers (gdbarch *gdbarch)
{
  return numbers_key.try_emplace (gdbarch, gdbarch);
}

/* Word number INDEX of FRAME's register REG, if it is known.  */

std::optional<uint32_t>
read_word (const frame_info_ptr &frame, int reg, int index = 0)
{
  int regnum = numbers (get_frame_arch (frame)).to_gdb (reg);
  gdb_byte word[lane_size];
  bool optimized, unavailable;
  if (regnum < 0
      || !get_frame_register_bytes (get_next_frame_sentinel_okay (frame),
				    regnum, index * lane_size, word,
				    &optimized, &unavailable))
    return {};
  return extract_unsigned_integer (word, BFD_ENDIAN_LITTLE);
}

/* ADDRESS is in the stack pointer's units.  */

std::optional<uint32_t>
read_slot (const frame_info_ptr &frame, uint32_t address, int lane)
{
  address /= stack_scale (get_frame_arch (frame));
  gdb_byte word[lane_size];
  if (rocm_xfer_segment (rocm_address (ROCM_PRIVATE_LANE, address), lane, word,
			 nullptr, lane_size) != lane_size)
    return {};
  return extract_unsigned_integer (word, BFD_ENDIAN_LITTLE);
}

/* What FRAME's scalar register REG held on entry, given that the stack
   pointer held ENTRY_SP.  */

std::optional<uint32_t>
entry_scalar (const frame_info_ptr &frame, const machine &state,
	      uint32_t entry_sp, int reg)
{
  scalar wanted = { reg };
  if (state.get (reg) == wanted)
    return read_word (frame, reg);

  /* The saved copy first: a temporary one may not have survived a
     call.  */
  for (const auto &[address, contents] : state.slots)
    for (const auto &[lane, held] : contents.lanes)
      if (held == wanted)
	return read_slot (frame, address.given (entry_sp), lane);

  for (const auto &[holder, contents] : state.vectors)
    for (const auto &[lane, held] : contents.lanes)
      if (held == wanted)
	if (auto word = read_word (frame, holder, lane))
	  return word;

  for (const auto &[holder, held] : state.scalars)
    if (held == wanted)
      if (auto word = read_word (frame, holder))
	return word;

  return {};
}

struct frame_cache
{
  CORE_ADDR func;
  bool kernel;
  bool has_entry_sp;
  uint32_t entry_sp;
};

const frame_cache &
get_cache (const frame_info_ptr &frame, void **slot)
{
  if (*slot != nullptr)
    return *(frame_cache *) *slot;

  position at (frame);
  frame_cache cache {};
  cache.func = at.func != nullptr ? at.func->start : get_frame_pc (frame);
  cache.kernel = cache.has_entry_sp = at.func != nullptr && at.func->kernel;

  if (!cache.kernel && at.state != nullptr)
    for (int reg : { SP, FP })
      {
	scalar held = at.state->get (reg);
	if (held.reg != SP || held.mask != ~0u)
	  continue;
	if (auto now = read_word (frame, reg))
	  {
	    cache.has_entry_sp = true;
	    cache.entry_sp = *now - held.offset;
	    break;
	  }
      }

  auto *stored = frame_obstack_zalloc<frame_cache> ();
  *stored = cache;
  *slot = stored;
  return *stored;
}

void
this_id (const frame_info_ptr &frame, void **slot, frame_id *id)
{
  const frame_cache &cache = get_cache (frame, slot);
  *id = (cache.has_entry_sp
	 ? frame_id_build (rocm_address (ROCM_PRIVATE_LANE, cache.entry_sp),
			   cache.func)
	 : frame_id_build_unavailable_stack (cache.func));
}

unwind_stop_reason
stop_reason (const frame_info_ptr &frame, void **slot)
{
  const frame_cache &cache = get_cache (frame, slot);
  return (cache.kernel ? UNWIND_OUTERMOST
	  : cache.has_entry_sp ? UNWIND_NO_REASON : UNWIND_UNAVAILABLE);
}

/* What LANE of FRAME's vector register REG may hold, likeliest first.

   A callee that needs a callee-saved register saves and changes only
   the lanes that were active when it was called.  Which those were is
   not recorded, so a lane is either still in the register or in the
   copy.  */

std::vector<uint32_t>
lane_candidates (const frame_info_ptr &frame, int reg, int lane)
{
  if (auto word = read_word (frame, reg, lane))
    return { *word };

  frame_info_ptr callee = get_next_frame (frame);
  while (callee != nullptr && get_frame_type (callee) != NORMAL_FRAME)
    callee = get_next_frame (callee);
  if (callee == nullptr)
    return {};

  position at (callee);
  if (at.state == nullptr)
    return {};
  if (at.state->get_wide (reg).reg == reg)
    return lane_candidates (callee, reg, lane);
  if (at.state->partial_saves.count (reg) == 0)
    return {};

  std::vector<uint32_t> result = lane_candidates (callee, reg, lane);
  const partial_save &save = at.state->partial_saves.at (reg);
  std::optional<uint32_t> copy
    = (save.holder != NO_REG ? read_word (callee, save.holder, lane)
       : read_slot (callee,
		    save.address.given (get_frame_id (callee).stack_addr),
		    lane));
  if (copy && std::find (result.begin (), result.end (), *copy) == result.end ())
    result.push_back (*copy);
  return result;
}

/* Like entry_scalar, but give every possibility if it is not sure.  */

std::vector<uint32_t>
entry_candidates (const frame_info_ptr &frame, const machine &state,
		  uint32_t entry_sp, int reg)
{
  if (auto word = entry_scalar (frame, state, entry_sp, reg))
    return { *word };

  for (const auto &[holder, contents] : state.vectors)
    for (const auto &[lane, held] : contents.lanes)
      if (held == scalar { reg })
	return lane_candidates (frame, holder, lane);
  return {};
}

/* Whether PC is in a function, right after a call.  */

bool
follows_call_p (gdbarch *gdbarch, CORE_ADDR pc)
{
  gdb_byte code[4];
  if (function_at (gdbarch, pc - sizeof (code)) == nullptr
      || target_read_memory (pc - sizeof (code), code, sizeof (code)) != 0)
    return false;

  auto call = decode (gdbarch, pc - sizeof (code), code);
  return (!call.empty ()
	  && (call[0].name == "s_swappc_b64" || call[0].name == "s_call_b64"));
}

/* The address to which FRAME returns.  */

std::optional<CORE_ADDR>
return_address (const frame_info_ptr &frame, const machine &state,
		uint32_t entry_sp)
{
  auto highs = entry_candidates (frame, state, entry_sp, RETURN_HI);
  for (uint32_t low : entry_candidates (frame, state, entry_sp, RETURN_LO))
    for (CORE_ADDR high : highs)
      if (follows_call_p (get_frame_arch (frame), high << 32 | low))
	return high << 32 | low;
  return {};
}

value *
prev_register (const frame_info_ptr &frame, void **slot, int regnum)
{
  gdbarch *gdbarch = get_frame_arch (frame);
  const frame_cache &cache = get_cache (frame, slot);
  position at (frame);
  if (cache.kernel || !cache.has_entry_sp)
    return frame_unwind_got_optimized (frame, regnum);

  const machine &state = *at.state;
  int reg = numbers (gdbarch).from_gdb[regnum];

  if (regnum == gdbarch_pc_regnum (gdbarch))
    {
      if (auto pc = return_address (frame, state, cache.entry_sp))
	return frame_unwind_got_constant (frame, regnum, *pc);
    }
  else if (reg == SP)
    return frame_unwind_got_constant (frame, regnum, cache.entry_sp);
  else if (reg >= V0 && reg < FIRST_CALLEE_SAVED_V)
    {
      /* Even if untouched: the compiler is apt to say that a variable is
	 still in a register that it has since put an argument in.  */
    }
  else if (reg == NO_REG || reg == EXEC
	   || (reg >= V0 ? state.get_wide (reg).reg == reg
	       : reg != VCC && state.get (reg) == scalar { reg }))
    return frame_unwind_got_register (frame, regnum, regnum);
  else if (reg < VCC)
    {
      if (auto word = entry_scalar (frame, state, cache.entry_sp, reg))
	return frame_unwind_got_constant (frame, regnum, *word);
    }
  else if (reg >= V0)
    {
      for (const auto &[address, contents] : state.slots)
	if (contents.reg == reg)
	  {
	    int size = register_size (gdbarch, regnum);
	    gdb::byte_vector bytes (size);
	    for (int lane = 0; lane < size / lane_size; lane++)
	      {
		auto word
		  = read_slot (frame, address.given (cache.entry_sp), lane);
		if (!word)
		  return frame_unwind_got_optimized (frame, regnum);
		store_unsigned_integer (&bytes[lane * lane_size], lane_size,
					BFD_ENDIAN_LITTLE, *word);
	      }
	    return frame_unwind_got_bytes (frame, regnum, bytes);
	  }

      for (const auto &[holder, contents] : state.vectors)
	if (contents.reg == reg)
	  return frame_unwind_got_register (frame, regnum,
					    numbers (gdbarch).to_gdb (holder));
    }

  return frame_unwind_got_optimized (frame, regnum);
}

const frame_unwind_legacy unwinder ("amdgpu code analysis", NORMAL_FRAME,
				    FRAME_UNWIND_ARCH, stop_reason, this_id,
				    prev_register, nullptr,
				    default_frame_sniffer);

/* A variable in a vector register is the current lane's part of it.  */

ULONGEST
lane_offset (gdbarch *gdbarch, int regnum, ULONGEST size)
{
  if (numbers (gdbarch).from_gdb[regnum] < V0)
    return 0;

  int lane = rocm_lane (rocm_current_wave ());
  if (size > lane_size || lane < 0)
    throw_error (NO_ENTRY_VALUE_ERROR, _("Value is not in one lane."));
  return lane * lane_size;
}

value *
lane_value_from_register (gdbarch *gdbarch, type *type, int regnum,
			  const frame_info_ptr &frame)
{
  value *result = default_value_from_register (gdbarch, type, regnum, frame);
  result->set_offset (lane_offset (gdbarch, regnum,
				   check_typedef (type)->length ()));
  return result;
}

/* Whether TYPE consists of whole words, without padding.  */

bool
dense_words_p (type *type)
{
  type = check_typedef (type);
  if (type->code () == TYPE_CODE_ARRAY)
    return dense_words_p (type->target_type ());
  if (type->code () != TYPE_CODE_STRUCT)
    return (type->code () != TYPE_CODE_UNION && type->length () != 0
	    && type->length () % lane_size == 0);

  ULONGEST covered = 0;
  for (const field &field : type->fields ())
    if (!field.is_static ())
      {
	if (field.bitsize () != 0 || !dense_words_p (field.type ()))
	  return false;
	covered += check_typedef (field.type ())->length ();
      }
  return covered == type->length ();
}

/* Up to 8 bytes come back packed into v0 and v1; up to 16 words one to
   a register.  Report anything else as not to be found.  */

return_value_convention
return_value (gdbarch *gdbarch, value *function, type *type,
	      regcache *regcache, value **result, const gdb_byte *writebuf)
{
  ULONGEST length = check_typedef (type)->length ();
  thread_info *tp = rocm_current_wave ();
  if (tp == nullptr || !language_pass_by_reference (type).trivially_copyable
      || (length > 8 && (length > 16 * lane_size || !dense_words_p (type))))
    return RETURN_VALUE_STRUCT_CONVENTION;

  if (result != nullptr)
    *result = value::allocate (type);

  for (ULONGEST done = 0; regcache != nullptr && done < length;
       done += lane_size)
    {
      int regnum = numbers (gdbarch).to_gdb (V0 + done / lane_size);
      int offset = rocm_lane (tp) * lane_size;
      ULONGEST size = std::min<ULONGEST> (lane_size, length - done);

      if (writebuf != nullptr)
	regcache->raw_write_part (regnum, offset, size, writebuf + done);
      if (result != nullptr
	  && (!rocm_lane_active_p (tp)
	      || (regcache->raw_read_part
		    (regnum, offset, (*result)->contents_raw ().slice (done, size))
		  != REG_VALID)))
	(*result)->mark_bytes_optimized_out (done, size);
    }
  return RETURN_VALUE_REGISTER_CONVENTION;
}

} /* namespace */

CORE_ADDR
rocm_frame_base (const frame_info_ptr &frame,
		 gdb::function_view<int ()> base_register)
{
  gdbarch *gdbarch = get_frame_arch (frame);
  position at (frame);

  if (at.func != nullptr && get_frame_pc (frame) >= at.func->prologue_end)
    {
      if (at.func->kernel)
	return rocm_address (ROCM_PRIVATE_LANE, 0);

      frame_id id = get_stack_frame_id (frame);
      int dwarf_reg = base_register ();
      int regnum
	= dwarf_reg < 0 ? -1 : gdbarch_dwarf2_reg_to_regnum (gdbarch, dwarf_reg);

      /* Take the register as the prologue left it.  The variables outlive
	 the epilogue, which is where an imprecise fault tends to stop.  */
      auto body = at.func->state_at (at.func->prologue_end,
				     at.func->prologue_end);
      if (regnum >= 0 && body != nullptr && id.stack_status == FID_STACK_VALID)
	{
	  scalar base = body->get (numbers (gdbarch).from_gdb[regnum]);
	  if (base.reg != SP && at.state != nullptr)
	    base = at.state->get (numbers (gdbarch).from_gdb[regnum]);
	  if (base.reg == SP)
	    return rocm_address (ROCM_PRIVATE_LANE,
				 (base.given (id.stack_addr)
				  / stack_scale (gdbarch)));
	}
    }

  /* The variable will show as <optimized out>.  */
  throw_error (NO_ENTRY_VALUE_ERROR, _("The frame is not set up here."));
}

std::optional<uint64_t>
rocm_suspended_exec (const frame_info_ptr &frame)
{
  position at (frame);
  if (at.state == nullptr || at.state->exec_copy == NO_REG)
    return {};

  int reg = at.state->exec_copy;
  if (wave_size () != max_wave_size)
    return read_word (frame, reg);

  auto low = read_word (frame, reg);
  auto high = (reg == VCC ? read_word (frame, reg, 1)
	       : read_word (frame, reg + 1));
  if (!low || !high)
    return {};
  return (uint64_t) *high << 32 | *low;
}

bool
rocm_same_basic_block_p (gdbarch *gdbarch, CORE_ADDR from, CORE_ADDR to)
{
  function *func = function_at (gdbarch, to);
  return func != nullptr && func->block_of (to) <= from && from <= to;
}

void
rocm_init_gdbarch (gdbarch *gdbarch)
{
  if (!rocm_surface)
    return;

  frame_unwind_prepend_unwinder (gdbarch, &unwinder);
  set_gdbarch_value_from_register (gdbarch, lane_value_from_register);
  set_gdbarch_dwarf2_reg_piece_offset (gdbarch, lane_offset);
  set_gdbarch_return_value_as_value (gdbarch, return_value);
}
