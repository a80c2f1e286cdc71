// The host's half of device printf.  A lane sends its message in pieces of up to seven words.
#pragma once
#include "common/types.h"
#include <map>
#include <vector>

namespace softgpu {

class DevicePrintf {
public:
  // Takes one piece and leaves the answer in its first word.  The last piece prints the message.
  void receive(u64 (&payload)[8]);

private:
  std::map<u64, std::vector<u64>> unfinished_; // by message id
  u64 last_id_ = 0;
};

} // namespace softgpu
