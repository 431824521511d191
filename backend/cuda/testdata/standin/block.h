// What a kernel built for the stand-in shares with the scheduler that runs it.

struct Index { unsigned x; };

struct Block {
  Index thread, block, threads, blocks;
  char* shared;
  bool wrong_tensor_cores;
  void (*sync_block)();
  void (*sync_warp)();
  float (*from_half)(unsigned short);
  unsigned short (*to_half)(float);
  unsigned exchange[1024][6];  // what each thread offers the rest of its warp
};

// Runs one thread. Without parameters, it returns how many bytes they take.
typedef long (*Entry)(Block*, const char* params);
