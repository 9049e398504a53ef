#include <charconv>

#include "base/text.hpp"
#include "fabric/scanner.hpp"
#include "fabric/snapshot.hpp"

namespace weft::fabric {
namespace {

Guid read_relative(Scanner& line, Guid base) {
  if (line.take("+")) return base + line.decimal<std::uint8_t>("an offset");
  if (line.take("-")) return base - line.decimal<std::uint8_t>("an offset");
  return line.hexadecimal<Guid>("a GUID or an offset such as +1");
}

std::string read_description(Scanner& line) {
  const std::string_view rest = line.rest();
  if (!rest.starts_with('"')) line.fail_expecting("a description in quotes");
  std::string result;
  for (std::size_t at = 1; at < rest.size(); ++at) {
    auto byte = static_cast<unsigned char>(rest[at]);
    if (byte == '"') {
      line.skip(at + 1);
      return result;
    }
    if (byte == '\\') {
      const std::string_view escape = rest.substr(at + 1, 3);
      if (escape.starts_with('"') || escape.starts_with('\\'))
        byte = static_cast<unsigned char>(rest[++at]);
      else if (escape.size() == 3 && (escape[0] == 'x' || escape[0] == 'X') &&
               std::from_chars(&escape[1], &escape[1] + 2, byte, 16).ptr == &escape[1] + 2)
        at += escape.size();
      else
        line.fail(R"(a backslash must start \", \\ or \xNN)");
    }
    if (byte == 0) line.fail("the description holds a zero byte");
    result += static_cast<char>(byte);
  }
  line.fail("the description lacks its closing quote");
}

std::uint8_t read_state(Scanner& line) {
  for (std::size_t code = 1; code < kStateNames.size(); ++code)
    if (line.take(kStateNames[code])) return static_cast<std::uint8_t>(code);
  return line.decimal<std::uint8_t>("down, init, armed, active or a state's number");
}

Rate read_rate(Scanner& line) {
  const Scanner start = line;
  const std::optional<Rate> rate = Rate::parse(line.word());
  if (!rate) start.fail_expecting("a width and speed such as 4xEDR");
  return *rate;
}

void read_cable(Scanner& line, Port& port) {
  port.unanswered = line.take("?");
  if (port.unanswered) return;
  port.far_guid = line.hexadecimal<Guid>("a GUID or '?'");
  line.expect(":");
  port.far_number = line.decimal<std::uint8_t>("a port number");
  if (port.far_number == 0) line.fail("port 0 cannot have a cable");
}

/// The key=value pairs of one line.
class Fields {
 public:
  explicit Fields(Scanner& line) : line_(line) {}

  /// Starts on the next pair. Each round must try the same keys in the same order.
  bool next() noexcept {
    key_ = 1;
    return !line_.done();
  }

  bool is(std::string_view key) {
    key_ <<= 1;
    if (!line_.take(key)) return false;
    if ((seen_ & key_) != 0) line_.fail(text("'{}' is given twice", key));
    seen_ |= key_;
    return true;
  }

 private:
  Scanner& line_;
  unsigned key_ = 1, seen_ = 0;
};

class Reader {
 public:
  Reader(std::string_view source, std::string_view contents) : source_(source), line_(source, contents) {}

  Fabric read() {
    read_version();
    while (true) {
      if (!line_.next_line()) line_.fail("the snapshot has no 'end' line: is the file cut off?");
      if (line_.take("end")) break;
      if (!line_.done()) read_line();
    }
    do
      if (!line_.done()) line_.fail_expecting("nothing after 'end'");
    while (line_.next_line());

    if (nodes_.empty()) line_.fail("the snapshot lists no node");
    for (const auto& [id, line] : first_uses_)
      if (!blocks_.contains(id)) malformed(source_, line, text("block {:08x} is not listed", id));
    return {source_, std::move(nodes_), Fabric::Ends::kEither, std::move(blocks_)};
  }

 private:
  void read_version() {
    while (!line_.take(kSnapshotMagic))
      if (!line_.next_line()) line_.fail(text("no line starts with '{}'", kSnapshotMagic));
    const auto version = line_.decimal<unsigned>("a version");
    if (version != kSnapshotVersion)
      line_.fail(text("the snapshot has version {}, and this weft reads only version {}", version,
                      kSnapshotVersion));
    if (!line_.done()) line_.fail_expecting("nothing after the version");
  }

  void read_line() {
    if (line_.take("port")) return read_port();
    if (line_.take("block")) return read_block();
    for (const Kind kind : kKinds)
      if (line_.take(words(kind).noun)) return read_node(kind);
    line_.fail_expecting("switch, adapter, router, port, block or end");
  }

  void read_node(Kind kind) {
    Node& node = line_.add_node(nodes_, kind);
    node.guid = line_.hexadecimal<Guid>("a GUID");
    node.description = read_description(line_);
    line_.expect("ports=");
    node.port_count = line_.decimal<std::uint8_t>("a number of ports");
    for (Fields field(line_); field.next();) {
      if (field.is("vendor="))
        node.vendor = line_.hexadecimal<std::uint32_t>("a vendor ID");
      else if (field.is("device="))
        node.device = line_.hexadecimal<std::uint16_t>("a device ID");
      else if (field.is("system="))
        node.system_guid = read_relative(line_, node.guid);
      else if (field.is("info="))
        node.info = read_reference();
      else if (kind == Kind::kSwitch && field.is("switchinfo="))
        node.switch_info = read_reference();
      else if (kind == Kind::kSwitch && field.is("port0="))
        node.enhanced_port0 = read_enhanced();
      else
        line_.fail_expecting(text("a field that this {} can have", words(kind).noun));
    }
  }

  bool read_enhanced() {
    if (line_.take("enhanced")) return true;
    if (!line_.take("base")) line_.fail_expecting("base or enhanced");
    return false;
  }

  void read_port() {
    Port& port = line_.add_port(nodes_, line_.decimal<std::uint8_t>("a port number"));
    const Node& node = nodes_.back();
    for (Fields field(line_); field.next();) {
      if (field.is("link="))
        port.rate = read_rate(line_);
      else if (field.is("state="))
        port.state = read_state(line_);
      else if (field.is("info="))
        port.info = read_reference();
      else if (field.is("to="))
        read_cable(line_, port);
      else if (field.is("guid="))
        port.guid = read_relative(line_, node.guid);
      else if (field.is("lid="))
        port.lid = line_.decimal<std::uint16_t>("a LID");
      else if (field.is("lmc="))
        port.lmc = line_.decimal("an LMC", kMaxLmc);
      else if (field.is("external="))
        port.external_number = line_.decimal<std::uint8_t>("a port number");
      else
        line_.fail_expecting("a field that a port can have");
    }
    if (node.kind == Kind::kSwitch && port.number != 0 && (port.guid != 0 || port.lid || port.lmc))
      line_.fail("a switch has its GUID, LID and LMC on port 0 only");
  }

  BlockId read_reference() {
    const auto id = line_.hexadecimal<BlockId>("a block's name");
    if (id != 0) first_uses_.try_emplace(id, line_.line());
    return id;
  }

  void read_block() {
    const auto [entry, fresh] = blocks_.try_emplace(line_.hexadecimal<BlockId>("a block's name"));
    if (!fresh) line_.fail(text("block {:08x} is listed twice", entry->first));
    Block& block = entry->second;
    for (std::size_t start = 0; start < block.size(); start += sizeof(std::uint64_t)) {
      auto word = line_.hexadecimal<std::uint64_t>("eight words of 16 hexadecimal digits");
      for (std::size_t index = sizeof(word); index-- > 0; word >>= 8)
        block[start + index] = static_cast<std::uint8_t>(word);
    }
    if (!line_.done()) line_.fail_expecting("nothing after the block's eight words");
  }

  std::string_view source_;
  Scanner line_;
  std::vector<Node> nodes_;
  Blocks blocks_;
  std::unordered_map<BlockId, std::uint32_t> first_uses_;
};

}  // namespace

Fabric read_snapshot(std::string_view source, std::string_view contents) {
  return Reader(source, contents).read();
}

}  // namespace weft::fabric
