// What a kernel that is compiled for the host knows of the stand-in that runs it.
#pragma once

struct StandInItem {
  unsigned local[3];
  unsigned group[3];
  unsigned lane;
  unsigned lanes;
  void* const* buffers;
  const void* numbers;
  unsigned char* pool;  // the local memory that the launch asked for
  /// Both return once every item of the group has called them.
  void (*barrier)();
  unsigned (*shuffle)(unsigned value, unsigned lane);
};
