// A stand-in for libnvrtc: g++ compiles the kernel's real text against device.h, and the "cubin" is the
// path of the shared object. BUILD is the folder of the stand-in's libraries, and SOURCES this one.
#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <iterator>
#include <regex>
#include <string>

namespace {

enum { SUCCESS, COMPILATION_FAILED = 6 };

struct Program {
    std::string text, image, log;
};

int give(const std::string& text, char* out) { return memcpy(out, text.c_str(), text.size() + 1), SUCCESS; }

// STAND_IN_BREAK and STAND_IN_INTO replace a piece of every kernel, to show that the tests notice.
std::string sabotaged(std::string text) {
    const char *piece = getenv("STAND_IN_BREAK"), *into = getenv("STAND_IN_INTO");
    for (size_t at = 0; piece && into && (at = text.find(piece, at)) != text.npos; at += strlen(into)) text.replace(at, strlen(piece), into);
    return text;
}

std::string with_exports(const std::string& text) {
    static const std::regex head(R"(^__global__ void (?:__launch_bounds__\([\d, ]+\) )?(\w+))");
    std::string exports;
    std::smatch match;
    for (size_t at = 0; (at = text.find("__global__", at)) != text.npos; at++)
        if (std::regex_search(text.begin() + at, text.end(), match, head, std::regex_constants::match_continuous))
            exports += "\nSTAND_IN_EXPORT(" + match[1].str() + ")";
    return text + exports + "\n";
}

}  // namespace

#define API extern "C" int

API nvrtcVersion(int* major, int* minor) { return *major = 13, *minor = 999, SUCCESS; }
API nvrtcGetNumSupportedArchs(int* count) { return *count = 2, SUCCESS; }
API nvrtcGetSupportedArchs(int* capabilities) { return capabilities[0] = 80, capabilities[1] = 90, SUCCESS; }
API nvrtcCreateProgram(Program** program, const char* text) { return *program = new Program{with_exports(sabotaged(text)), "", ""}, SUCCESS; }
API nvrtcDestroyProgram(Program** program) { return delete *program, SUCCESS; }
API nvrtcGetCUBINSize(Program* program, size_t* size) { return *size = program->image.size() + 1, SUCCESS; }
API nvrtcGetCUBIN(Program* program, char* out) { return give(program->image, out); }
API nvrtcGetProgramLogSize(Program* program, size_t* size) { return *size = program->log.size() + 1, SUCCESS; }
API nvrtcGetProgramLog(Program* program, char* out) { return give(program->log, out); }

API nvrtcCompileProgram(Program* program) {
    static std::atomic<int> drafts;
    program->image = BUILD "/modules/" + std::to_string(std::hash<std::string>{}(program->text)) + ".so";
    if (access(program->image.c_str(), R_OK) == 0) return SUCCESS;

    const std::string draft = BUILD "/modules/draft-" + std::to_string(getpid()) + "-" + std::to_string(drafts++);
    std::ofstream(draft + ".cu") << program->text;
    const std::string command =
        "g++ -std=c++17 -O1 -w -pipe -ffp-contract=off -fno-strict-aliasing -fno-exceptions -fsanitize=bounds -fsanitize-undefined-trap-on-error "
        "-fPIC -fvisibility=hidden -shared -nostdlib -include '" SOURCES "/device.h' -x c++ '" + draft + ".cu' -x none '" BUILD "/libcuda.so' "
        "-o '" + draft + ".so' 2>'" + draft + ".log'";
    const bool compiled = system(command.c_str()) == 0 && rename((draft + ".so").c_str(), program->image.c_str()) == 0;
    std::ifstream log(draft + ".log");
    program->log.assign(std::istreambuf_iterator<char>(log), {});
    remove((draft + ".log").c_str());
    remove((draft + ".cu").c_str());
    return compiled ? SUCCESS : COMPILATION_FAILED;
}
