// NVRTC: builds each source with the host's compiler in the folder STANDIN_BUILD, unless
// it is there already, and leaves it in STANDIN_SOURCES for the real NVRTC to check.

#include <nvrtc.h>
#include <unistd.h>

#include <atomic>
#include <cstring>
#include <fstream>
#include <sstream>
#include <string>

#include "standin.h"

struct _nvrtcProgram { std::string source, library; };

static std::atomic<long> compiled;

extern "C" long standin_compiled() { return compiled.exchange(0); }

nvrtcResult nvrtcVersion(int* major, int* minor) { return *major = *minor = 0, NVRTC_SUCCESS; }
nvrtcResult nvrtcGetNumSupportedArchs(int* count) { return *count = 2, NVRTC_SUCCESS; }
nvrtcResult nvrtcGetSupportedArchs(int* list) { return list[0] = 75, list[1] = 80, NVRTC_SUCCESS; }
const char* nvrtcGetErrorString(nvrtcResult) { return "the stand-in's compiler failed; see its output"; }

nvrtcResult nvrtcCreateProgram(nvrtcProgram* program, const char* source, const char*, int, const char* const*, const char* const*) {
  return *program = new _nvrtcProgram{source, ""}, NVRTC_SUCCESS;
}

nvrtcResult nvrtcDestroyProgram(nvrtcProgram* program) { return delete *program, NVRTC_SUCCESS; }

nvrtcResult nvrtcCompileProgram(nvrtcProgram program, int, const char* const*) {
  compiled++;
  std::string name_of_source = "/" + std::to_string(std::hash<std::string>()(program->source));
  std::string base = getenv("STANDIN_SOURCES") + name_of_source, own = "." + std::to_string(gettid());  // other processes may be building it too
  std::ofstream(base + own) << program->source;
  REQUIRE(rename((base + own).c_str(), (base + ".cu").c_str()) == 0);
  program->library = getenv("STANDIN_BUILD") + name_of_source + ".so";
  if (access(program->library.c_str(), R_OK) == 0) return NVRTC_SUCCESS;
  std::string partial = program->library + own;

  bool heavy = program->source.find("start_dots") != std::string::npos;
  std::string command = std::string("g++ -x c++ -std=c++17 -w -pipe -shared -fPIC -nostdlib -Wl,-Bsymbolic -fno-exceptions -fno-threadsafe-statics ") +
                        "-fno-strict-aliasing -fsanitize=alignment -fsanitize-undefined-trap-on-error -ffp-contract=off " + (heavy ? "-O2" : "-O0") + " -I '" STANDIN_SOURCE "' -o '" + partial + "' -";
  FILE* compiler = popen(command.c_str(), "we");
  fprintf(compiler, "#include \"kernel.h\"\n#include \"%s.cu\"\n", base.c_str());
  // A kernel that the source's definitions leave out gets no entry.
  std::istringstream lines(program->source);
  char name[64];
  for (std::string line; std::getline(lines, line);)
    if (sscanf(line.c_str(), "KERNEL_OF(%*[^)]) %63[a-z0-9_](", name) == 1 || sscanf(line.c_str(), "KERNEL %63[a-z0-9_](", name) == 1)
      fprintf(compiler, "extern \"C\" long enter_%s(Block* b, const char* p) { return enter(%s, b, p); }\n", name, name);
    else if (line.rfind("#if", 0) == 0 || line.rfind("#el", 0) == 0 || line.rfind("#endif", 0) == 0)
      fprintf(compiler, "%s\n", line.c_str());
  return pclose(compiler) == 0 && rename(partial.c_str(), program->library.c_str()) == 0 ? NVRTC_SUCCESS : NVRTC_ERROR_COMPILATION;
}

nvrtcResult nvrtcGetProgramLogSize(nvrtcProgram, size_t* size) { return *size = 1, NVRTC_SUCCESS; }
nvrtcResult nvrtcGetProgramLog(nvrtcProgram, char* log) { return *log = 0, NVRTC_SUCCESS; }
nvrtcResult nvrtcGetCUBINSize(nvrtcProgram program, size_t* size) { return *size = program->library.size() + 1, NVRTC_SUCCESS; }
nvrtcResult nvrtcGetCUBIN(nvrtcProgram program, char* binary) { return strcpy(binary, program->library.c_str()), NVRTC_SUCCESS; }
