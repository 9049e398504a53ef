// A record looks like this. Old versions omit port GUIDs, rates, the quotes in comments, or whole comments.
//
//   vendid=0x2c9
//   caguid=0x2c90300293e1e
//   Ca 2 "H-0002c90300293e1e"                    # "node1 HCA-1"
//   [1](2c90300293e1f) "S-0002c9020046c588"[7]   # lid 4 lmc 0 "leaf" lid 2 4xQDR
#include <algorithm>

#include "base/text.hpp"
#include "fabric/topology.hpp"

namespace weft::fabric {
namespace {

constexpr std::size_t kNone = std::string_view::npos;

std::optional<Kind> take_header(Scanner& line) {
  for (const Kind kind : kKinds) {
    Scanner trial = line;
    if ((trial.take(words(kind).header) || (kind == Kind::kAdapter && trial.take("Hca"))) &&
        trial.at_digit()) {
      line = trial;
      return kind;
    }
  }
  return std::nullopt;
}

bool take_guid_key(Scanner& line) {
  return line.take("hcaguids=") || std::any_of(kKinds.begin(), kKinds.end(),
                                               [&](Kind kind) { return line.take(words(kind).guid_key); });
}

bool is_port_line(Scanner line) { return line.take("[") && line.at_digit(); }

/// Warnings on standard error, and the headings of `ibnetdiscover -g`.
bool is_aside(Scanner line) {
  return line.take("ibwarn:") || line.take("Chassis ") || line.take("Non-Chassis Nodes") ||
         line.take("Hostname:") || line.word().find(".c:") != kNone;
}

bool is_prompt(const Scanner& line) { return std::string_view("$#%>").find(line.rest().back()) != kNone; }

Guid read_node_name(Scanner& line, std::optional<Kind> expected) {
  line.expect("\"");
  if (expected)
    line.expect(words(*expected).prefix);
  else if (std::none_of(kKinds.begin(), kKinds.end(),
                        [&](Kind kind) { return line.take(words(kind).prefix); }))
    line.fail_expecting("a node name such as S-0002c9020046c588");
  const auto guid = line.hexadecimal<Guid>("a GUID");
  line.expect("\"");
  return guid;
}

Guid read_port_guid(Scanner& line) {
  if (!line.take("(")) return 0;
  const auto guid = line.hexadecimal<Guid>("a port GUID");
  line.expect(")");
  return guid;
}

std::uint8_t read_bracketed_number(Scanner& line) {
  const auto number = line.decimal<std::uint8_t>("a port number");
  line.expect("]");
  return number;
}

std::uint8_t read_external_number(Scanner& line) {
  return line.take("[ext") ? read_bracketed_number(line) : 0;
}

/// Nothing is escaped, so a description runs to the line's last quote.
std::string_view read_quoted(Scanner& line) {
  const std::string_view rest = line.rest();
  const std::size_t close = rest.rfind('"');
  if (close == 0) line.fail("the description lacks its closing quote: is the file cut off?");
  line.skip(close + 1);
  return rest.substr(1, close - 1);
}

std::string_view read_description(Scanner& line, Kind kind) {
  const std::string_view rest = line.rest();
  if (rest.starts_with('"')) return read_quoted(line);
  std::size_t end = rest.size();
  if (kind == Kind::kSwitch) {
    for (const std::string_view next : {"port 0 lid", "base port 0 lid", "enhanced port 0 lid"})
      end = std::min(end, rest.rfind(next));
  }
  line.skip(end);
  return trimmed(rest.substr(0, end));
}

void read_lid(Scanner& line, Port& port) {
  if (line.take("lid")) port.lid = line.decimal<std::uint16_t>("a LID");
  if (line.take("lmc")) port.lmc = line.decimal("an LMC", kMaxLmc);
}

Rate read_rate(Scanner& line) {
  if (line.rest().empty() || line.take("slot") || line.take("(scp)")) return {};
  const Scanner start = line;
  const std::optional<Rate> rate = Rate::parse(line.word());
  if (!rate) start.fail_expecting("a width and speed such as 4xEDR");
  // Where ibnetdiscover had no name for the width, -f still shows its code.
  if (!rate->width().empty() || !line.take("s=")) return *rate;
  line.word();
  line.expect("w=");
  const Rate coded = Rate::from_codes(line.decimal<std::uint8_t>("a width"), 0, 0, false);
  return coded.empty() ? *rate : *Rate::parse(text("{}x{}", coded.width(), rate->word().substr(2)));
}

/// A query that libibnetdisc reported as failed.
struct FailedQuery {
  std::vector<std::uint8_t> route;
  /// Empty for the query that crosses the route's last cable.
  std::optional<std::uint8_t> port;
};

/// Reads "...; umad (DR path slid 0; dlid 0; 0,1,31 Attr 0x11:0) bad status 110; ...".
std::optional<FailedQuery> read_failed_query(Scanner line) {
  constexpr std::string_view kStart = "mad (DR path slid 0; dlid 0; 0";
  const std::size_t start = line.rest().find(kStart);
  if (start == kNone || line.rest().find(") bad status") == kNone) return std::nullopt;
  line.skip(start + kStart.size());
  FailedQuery query;
  while (line.take(",")) query.route.push_back(line.decimal<std::uint8_t>("a port number"));
  if (line.take("Attr 0x15:"))  // PortInfo
    query.port = line.decimal<std::uint8_t>("a port number");
  else if (!line.take("Attr 0x11:"))  // NodeInfo
    return std::nullopt;
  return query;
}

void mark_failed_query(Fabric& fabric, const Node* node, const FailedQuery& query) {
  for (const std::uint8_t number : query.route) {
    const Port* port = node->port(number);
    if (port == nullptr || port->far == nullptr) return fabric.mark_unanswered(node->guid, number);
    node = port->far;
  }
  if (!query.port) return;
  // A switch whose port 0 does not answer is asked about no other port.
  const unsigned last = *query.port == 0 ? node->port_count : *query.port;
  for (unsigned number = *query.port; number <= last; ++number)
    fabric.mark_unanswered(node->guid, static_cast<std::uint8_t>(number));
}

class Reader {
 public:
  Reader(std::string_view source, std::string_view contents) : source_(source), line_(source, contents) {}

  Fabric read() {
    if (!line_.next_line()) line_.fail("the file is empty");
    do read_line();
    while (line_.next_line());

    if (preamble_.line != 0) line_.fail("the last record has no Switch, Ca or Rt line: is the file cut off?");
    if (nodes_.empty()) line_.fail("found neither a snapshot nor the output of ibnetdiscover");
    if (last_port_.number == 0) line_.fail("no cable is listed: is the file cut off?");
    Fabric fabric(source_, std::move(nodes_), Fabric::Ends::kBoth);
    check_last_line(fabric);
    if (const Node* origin = fabric.find(origin_))
      for (const FailedQuery& query : failed_) mark_failed_query(fabric, origin, query);
    return fabric;
  }

 private:
  void read_line() {
    if (line_.take(kUnansweredComment)) {
      line_.add_port(nodes_, line_.decimal<std::uint8_t>("a port number")).unanswered = true;
      return;
    }
    if (line_.take("#")) {
      if (line_.take("Initiated from node")) origin_ = line_.hexadecimal<Guid>("a GUID");
      return;
    }
    started_ = started_ || is_topology_data(line_);
    if (started_ && read_data()) return;
    if (std::optional<FailedQuery> query = read_failed_query(line_))
      return failed_.push_back(std::move(*query));
    if (started_ && !is_aside(line_) && !is_prompt(line_)) line_.fail_expecting("a node or a port");
  }

  bool read_data() {
    if (is_port_line(line_))
      read_port();
    else if (const std::optional<Kind> kind = take_header(line_))
      read_node(*kind);
    else
      return read_preamble();
    return true;
  }

  bool read_preamble() {
    if (line_.take("vendid=")) {
      preamble_.vendor = line_.hexadecimal<std::uint32_t>("a vendor ID");
    } else if (line_.take("devid=")) {
      preamble_.device = line_.hexadecimal<std::uint16_t>("a device ID");
    } else if (line_.take("sysimgguid=")) {
      preamble_.system_guid = line_.hexadecimal<Guid>("a GUID");
    } else if (take_guid_key(line_)) {
      preamble_.guid = line_.hexadecimal<Guid>("a GUID");
      preamble_.port_guid = read_port_guid(line_);
    } else {
      return false;
    }
    if (!line_.done()) line_.fail_expecting("a comment or nothing");
    preamble_.line = line_.line();
    return true;
  }

  void read_node(Kind kind) {
    const Preamble preamble = std::exchange(preamble_, {});
    Node& node = line_.add_node(nodes_, kind);
    node.vendor = preamble.vendor;
    node.device = preamble.device;
    node.system_guid = preamble.system_guid;
    node.port_count = line_.decimal<std::uint8_t>("a number of ports");
    node.guid = read_node_name(line_, kind);
    if (preamble.guid != 0 && preamble.guid != node.guid)
      line_.fail(
          text("node {:#018x} follows a line that gives its GUID as {:#018x}", node.guid, preamble.guid));
    if (!line_.done()) line_.fail_expecting("a comment or nothing");
    if (line_.take("#")) node.description = read_description(line_, kind);
    if (node.description.find('\0') != kNone) line_.fail("the description holds a zero byte");
    if (kind != Kind::kSwitch) return;

    Port& management = line_.add_port(nodes_, 0);
    management.guid = preamble.port_guid;
    if (line_.take("enhanced")) node.enhanced_port0 = true;
    if (line_.take("base")) node.enhanced_port0 = false;
    if (line_.take("port") && line_.take("0")) read_lid(line_, management);
    if (!line_.rest().empty()) line_.fail_expecting("'port 0 lid N lmc N' or nothing");
  }

  void read_port() {
    if (preamble_.line != 0) line_.fail_expecting("a Switch, Ca or Rt line");
    line_.expect("[");
    Port& port = line_.add_port(nodes_, read_bracketed_number(line_));
    const bool on_switch = nodes_.back().kind == Kind::kSwitch;
    port.external_number = read_external_number(line_);
    if (!on_switch) port.guid = read_port_guid(line_);
    port.far_guid = read_node_name(line_, std::nullopt);
    line_.expect("[");
    port.far_number = read_bracketed_number(line_);
    if (port.number == 0 || port.far_number == 0) line_.fail("port 0 cannot have a cable");
    last_port_ = {nodes_.back().guid, port.number, line_.unterminated()};

    // The far end's details are taken from its own record: here a name map may have replaced them.
    read_external_number(line_);
    read_port_guid(line_);
    if (!line_.done()) line_.fail_expecting("a comment or nothing");
    line_.take("#");
    if (!on_switch) read_lid(line_, port);
    if (port.lid && !port.lmc) line_.fail_expecting("'lmc'");
    if (!line_.rest().starts_with('"')) return;
    read_quoted(line_);
    if (line_.take("lid")) line_.decimal<std::uint16_t>("a LID");
    port.rate = read_rate(line_);
  }

  /// A cut within the last line leaves every cable in place, but that line says less than its far end.
  void check_last_line(const Fabric& fabric) const {
    if (!last_port_.unterminated) return;
    const Port& port = *fabric.find(last_port_.node)->port(last_port_.number);
    const Rate& far = port.far->port(port.far_number)->rate;
    if (port.rate.empty() ? !far.empty()
                          : far.word() != port.rate.word() && far.word().starts_with(port.rate.word()))
      line_.fail("the file ends within this line: is it cut off?");
  }

  std::string_view source_;
  Scanner line_;
  bool started_ = false;
  std::vector<Node> nodes_;
  Guid origin_ = 0;
  std::vector<FailedQuery> failed_;
  /// The lines before a node's header.
  struct Preamble {
    std::optional<std::uint32_t> vendor;
    std::optional<std::uint16_t> device;
    Guid system_guid = 0, guid = 0, port_guid = 0;
    std::uint32_t line = 0;
  } preamble_;
  struct {
    Guid node = 0;
    std::uint8_t number = 0;
    bool unterminated = false;
  } last_port_;
};

}  // namespace

bool is_topology_data(Scanner line) {
  // A prompt may start with a bracket and a digit too, but has no quote after a closing one.
  if (is_port_line(line)) return line.rest().find("\"[") != kNone;
  if (take_header(line)) return line.rest().find('"') != kNone;
  return line.take("vendid=") || line.take("devid=") || line.take("sysimgguid=") || take_guid_key(line);
}

Fabric read_topology(std::string_view source, std::string_view contents) {
  return Reader(source, contents).read();
}

}  // namespace weft::fabric
