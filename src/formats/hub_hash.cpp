#include "formats/hub_hash.h"

#include <fmt/ranges.h>
#include <openssl/evp.h>

#include <array>

#include "core/error.h"
#include "core/shared_library.h"

namespace ingot {
namespace {

struct Crypto {
  SharedLibrary library{os::Library::crypto};
  INGOT_IMPORT(library, EVP_Digest);
  INGOT_IMPORT(library, EVP_sha1);
  INGOT_IMPORT(library, EVP_sha256);

  std::string hash(Bytes bytes, const EVP_MD* kind) const {
    std::array<unsigned char, EVP_MAX_MD_SIZE> digest{};
    unsigned size = 0;
    if (EVP_Digest(bytes.data(), bytes.size(), digest.data(), &size, kind, nullptr) != 1) {
      fail("libcrypto cannot hash");
    }
    return fmt::format("{:02x}", fmt::join(std::span(digest).first(size), ""));
  }
};

}  // namespace

std::string sha256(Bytes bytes) {
  static const Crypto crypto;
  return crypto.hash(bytes, crypto.EVP_sha256());
}

bool matches_etag(const Path& path, std::string_view etag) {
  const bool is_hex = etag.find_first_not_of("0123456789abcdef") == std::string_view::npos;
  if (!is_hex || (etag.size() != 64 && etag.size() != 40)) return true;
  const Crypto crypto;
  const MappedFile file(path);
  if (etag.size() == 64) return crypto.hash(file.bytes(), crypto.EVP_sha256()) == etag;
  const std::string object =
      fmt::format("blob {}{}{}", file.bytes().size(), '\0', text_of(file.bytes()));
  return crypto.hash(bytes_of(object), crypto.EVP_sha1()) == etag;
}

}  // namespace ingot
