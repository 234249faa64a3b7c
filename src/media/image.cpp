#include <libexif/exif-data.h>
#include <png.h>
#include <turbojpeg.h>
#include <webp/decode.h>

#include <algorithm>
#include <memory>

#include "formats/ascii.h"
#include "formats/file.h"
#include "ingot/media.h"
#include "media/codec.h"

namespace ingot {
namespace {

constexpr size_t max_file_bytes = size_t{1} << 30;

const unsigned char* data_of(std::string_view bytes) {
  return reinterpret_cast<const unsigned char*>(bytes.data());
}

[[noreturn]] void reject(const std::string& name, std::string_view cause) {
  fail("{} is damaged or cut short: {}", name, cause);
}

/// Four bytes for each pixel, as they are stored.
struct Canvas {
  Canvas(int64_t columns, int64_t rows, const std::string& name) : width(columns), height(rows) {
    if (width < 1 || height < 1) reject(name, "it has no pixels");
    if (width > Image::max_pixels / height)
      fail("{} has {} x {} pixels; the limit is {} in all", name, width, height, Image::max_pixels);
    if (std::max(width, height) > Image::max_aspect_ratio * std::min(width, height)) {
      fail("{} has {} x {} pixels; one side may be at most {} times the other", name, width, height,
           Image::max_aspect_ratio);
    }
    // Left unwritten, it takes no memory until the file has pixels for it.
    rgba = std::make_unique_for_overwrite<uint8_t[]>(size_bytes());
  }

  size_t size_bytes() const { return 4 * width * height; }

  int64_t width;
  int64_t height;
  std::unique_ptr<uint8_t[]> rgba;
};

Canvas decode_jpeg(std::string_view bytes, const std::string& name) {
  static const struct Codec {
    SharedLibrary library = open_codec(os::Library::turbojpeg, "libjpeg-turbo");
    INGOT_IMPORT(library, tjInitDecompress);
    INGOT_IMPORT(library, tjDecompressHeader3);
    INGOT_IMPORT(library, tjDecompress2);
    INGOT_IMPORT(library, tjGetErrorCode);
    INGOT_IMPORT(library, tjGetErrorStr2);
    INGOT_IMPORT(library, tjDestroy);
  } codec;
  const std::unique_ptr<void, int (*)(void*)> handle(codec.tjInitDecompress(), codec.tjDestroy);
  // Cameras leave stray bytes between the segments, which cost no pixel.
  const auto check = [&](int status) {
    if (status == 0) return;
    const std::string cause = codec.tjGetErrorStr2(handle.get());
    const bool is_warning = codec.tjGetErrorCode(handle.get()) == TJERR_WARNING;
    if (!is_warning || lower_case(cause).find("premature") != std::string::npos ||
        cause.find(" code") != std::string::npos)
      reject(name, cause);
  };
  int width = 0;
  int height = 0;
  int sampling = 0;
  int space = 0;
  check(codec.tjDecompressHeader3(handle.get(), data_of(bytes), bytes.size(), &width, &height,
                                  &sampling, &space));
  Canvas canvas(width, height, name);
  const bool has_inks = space == TJCS_CMYK || space == TJCS_YCCK;
  check(codec.tjDecompress2(handle.get(), data_of(bytes), bytes.size(), canvas.rgba.get(), width, 0,
                            height, has_inks ? TJPF_CMYK : TJPF_RGBA,
                            TJFLAG_ACCURATEDCT | TJFLAG_LIMITSCANS));
  // Such files store how much light each ink leaves.
  for (size_t i = 0; has_inks && i < canvas.size_bytes(); i += 4) {
    uint8_t* pixel = &canvas.rgba[i];
    for (int c = 0; c < 3; ++c) pixel[c] = (pixel[c] * pixel[3] + 127) / 255;
    pixel[3] = 255;
  }
  return canvas;
}

Canvas decode_png(std::string_view bytes, const std::string& name) {
  static const struct Codec {
    SharedLibrary library = open_codec(os::Library::png, "libpng");
    INGOT_IMPORT(library, png_image_begin_read_from_memory);
    INGOT_IMPORT(library, png_image_finish_read);
    INGOT_IMPORT(library, png_image_free);
  } codec;
  png_image image{.version = PNG_IMAGE_VERSION};
  const std::unique_ptr<png_image, void (*)(png_image*)> owner(&image, codec.png_image_free);
  if (codec.png_image_begin_read_from_memory(&image, bytes.data(), bytes.size()) == 0)
    reject(name, image.message);
  Canvas canvas(image.width, image.height, name);
  image.format = PNG_FORMAT_RGBA;
  image.flags |= PNG_IMAGE_FLAG_16BIT_sRGB;
  if (codec.png_image_finish_read(&image, nullptr, canvas.rgba.get(), 0, nullptr) == 0)
    reject(name, image.message);
  return canvas;
}

Canvas decode_webp(std::string_view bytes, const std::string& name) {
  static const struct Codec {
    SharedLibrary library = open_codec(os::Library::webp, "libwebp");
    INGOT_IMPORT(library, WebPGetFeaturesInternal);
    INGOT_IMPORT(library, WebPDecodeRGBAInto);
  } codec;
  WebPBitstreamFeatures features{};
  if (codec.WebPGetFeaturesInternal(data_of(bytes), bytes.size(), &features,
                                    WEBP_DECODER_ABI_VERSION) != VP8_STATUS_OK)
    reject(name, "its header is not WebP's");
  if (features.has_animation != 0) fail("{} is an animation. Give one of its frames.", name);
  Canvas canvas(features.width, features.height, name);
  if (codec.WebPDecodeRGBAInto(data_of(bytes), bytes.size(), canvas.rgba.get(), canvas.size_bytes(),
                               4 * features.width) == nullptr)
    reject(name, "libwebp cannot read its pixels");
  return canvas;
}

/// The EXIF data among the chunks of a PNG or a WebP, in the form that a JPEG has it.
std::string exif_chunk(std::string_view bytes, bool is_png) {
  constexpr std::string_view start("Exif\0\0", 6);
  for (size_t at = is_png ? 8 : 12; at + 8 <= bytes.size();) {
    size_t size = 0;
    for (size_t i = 0; i < 4; ++i) size = size << 8 | data_of(bytes)[is_png ? at + i : at + 7 - i];
    if (bytes.substr(is_png ? at + 4 : at, 4) == (is_png ? "eXIf" : "EXIF")) {
      const std::string_view chunk = bytes.substr(at + 8, size);
      return std::string(chunk.starts_with(start) ? "" : start).append(chunk);
    }
    at += 8 + size + (is_png ? 4 : size % 2);
  }
  return {};
}

/// From 1, for upright, to 8.
int orientation_in(std::string_view exif) {
  if (exif.find("Exif") == std::string_view::npos) return 1;
  static const struct Codec {
    SharedLibrary library = open_codec(os::Library::exif, "libexif");
    INGOT_IMPORT(library, exif_data_new_from_data);
    INGOT_IMPORT(library, exif_data_unref);
    INGOT_IMPORT(library, exif_data_get_byte_order);
    INGOT_IMPORT(library, exif_content_get_entry);
    INGOT_IMPORT(library, exif_get_short);
  } codec;
  const std::unique_ptr<ExifData, void (*)(ExifData*)> data(
      codec.exif_data_new_from_data(data_of(exif), exif.size()), codec.exif_data_unref);
  const ExifEntry* entry =
      data ? codec.exif_content_get_entry(data->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION) : nullptr;
  if (entry == nullptr || entry->format != EXIF_FORMAT_SHORT || entry->size < 2) return 1;
  const int value = codec.exif_get_short(entry->data, codec.exif_data_get_byte_order(data.get()));
  return value >= 1 && value <= 8 ? value : 1;
}

Image upright_on_white(const Canvas& canvas, int orientation) {
  const bool swaps = orientation >= 5;
  const bool mirrors_columns = orientation == 2 || orientation == 3 || orientation >= 7;
  const bool mirrors_rows =
      orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
  Image image{swaps ? canvas.height : canvas.width, swaps ? canvas.width : canvas.height};
  image.rgb.resize(3 * image.width * image.height);
  uint8_t* next = image.rgb.data();
  for (int64_t y = 0; y < image.height; ++y) {
    for (int64_t x = 0; x < image.width; ++x) {
      const int64_t row = swaps ? x : y;
      const int64_t column = swaps ? y : x;
      const uint8_t* pixel =
          &canvas.rgba[4 * ((mirrors_rows ? canvas.height - 1 - row : row) * canvas.width +
                            (mirrors_columns ? canvas.width - 1 - column : column))];
      for (int c = 0; c < 3; ++c) *next++ = 255 - ((255 - pixel[c]) * pixel[3] + 127) / 255;
    }
  }
  return image;
}

}  // namespace

Image Image::decode(std::string_view bytes, const std::string& name) {
  if (bytes.empty()) fail("{} is empty", name);
  if (bytes.size() > max_file_bytes) fail("{} is over {}", name, format_bytes(max_file_bytes));
  if (bytes.starts_with("\xFF\xD8"))
    return upright_on_white(decode_jpeg(bytes, name), orientation_in(bytes));
  const bool is_png = bytes.starts_with("\x89PNG");
  if (!is_png && !(bytes.starts_with("RIFF") && bytes.find("WEBP") == 8))
    fail("{} is not a JPEG, a PNG or a WebP picture", name);
  return upright_on_white((is_png ? decode_png : decode_webp)(bytes, name),
                          orientation_in(exif_chunk(bytes, is_png)));
}

Image Image::read(const Path& path) {
  return decode(text_of(MappedFile(path).bytes()), path.string());
}

}  // namespace ingot
