"""Scope exports, simulator output, tables of waveforms, and folders of them."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamfesn.errors import InputError
from streamfesn.files.waveforms.reader import holds_waveforms, read_waveforms
from streamfesn.wire.records import sample_names
from tests.support.files import SAMPLES, saved

RISE = np.round(1 - np.exp(-np.arange(30) / 5), 3)


def export(header, row, footer=""):
    rows = (
        row.format(n=n, t=(n - 4) * 2e-5, ms=(n - 4) * 0.02, v=v, mv=v * 1000) for n, v in enumerate(RISE)
    )
    return "\n".join([header, *rows, footer]).lstrip("\n")


def beside(settings, row):
    lines = export("", row).split()
    return "\n".join(f"{settings[n] if n < len(settings) else ',,'},{line}" for n, line in enumerate(lines))


RULED = "Index   time            v(out)\n" + "-" * 40
EXPORTS = {
    "units in capitals": export("TIME [MS];CH1 [MV]", "{ms:.2f};{mv:.0f}"),
    "units spelt out": export("Time (milliseconds),Voltage (millivolts)", "{ms:.2f},{mv:.0f}"),
    "settings in the samples' column": export("BlockSize,30\nHResolution,2E-05\nHOffset,0", ",{v}"),
    "a listing in pages": export(RULED, "{n}\t{t:e}\t{v}\t").replace("\n20\t", f"\n\f\n{RULED}\n20\t"),
    "like Siglent's": export(
        "Record Length,Analog:30\nSample Interval,CH1:2E-05\nSource,CH1,CH2\nSecond,Volt,Volt",
        "{t:.8f},1,{v}",
    ),
    "like Siglent's, one channel": export(
        "Sample Rate,50000.0\nHorizontal Scale, 0.0001\nSecond,Value", "{t:.8f},{v}"
    ),
    "like LeCroy's": export(
        "LECROYWR,1234,Waveform\nSegments,1,SegmentSize,30\nSegment,TrigTime,TimeSinceSegment1\n"
        "#1,14-Mar-2026 10:00:00,0\nTime,Ampl",
        "{t:g},{v}",
    ),
    "like Rohde & Schwarz's": export("in s,C1 in V,C2 in V", "{t:.4E},0,{v:.4E}"),
    "like PicoScope's": export("Time;Channel A;Channel B\n(ms);(V);(mV)\n", "{ms:.4f};1;{mv:.3f}").replace(
        ".", ","
    ),
    "like older Tektronix's": beside(
        ["Record Length,3.0e+01,", "Sample Interval,2.0e-05,", "Trigger Point,4,", ",,", "Source,CH1,"],
        "{t:.6f},{v},",
    ),
    "like Tektronix's with labels": export(
        "Model,DPO4104\nSample Interval,2e-05\nLabel,out\nTIME,CH1", "{t:e},{v}"
    ),
    "like Rigol's without times": export("CH1V,CH2V,t0 =-8e-05, tInc = 2e-05,", "0,{v},,"),
    "an index beside the time": export("nr\ttime\tch1", "{n}\t{t:g}\t{v}", "End of data"),
    "like LTspice's": export("time\tV(in)\tV(out)", "{t:.15e}\t1\t{v:e}"),
    "comments under the names": export("Time,CH1\n# Exported: today\n# Source: bench", "{t:g},{v}"),
    "the time last": export("Channel A,Time\n(mV),(ms)", "{mv:.0f},{ms:.2f}"),
    "double spacing": export("Sample Rate: 50 kSa/s\nVolts", "{v}\n"),
    "a row headed Unit": export("Model,XS100\nSource,IN,OUT\nUnit,V,mV", "{t:g},1,{mv:.0f}"),
    "no header": export("", "{t:g},{v}"),
    "samples under a rate": export("Sample Rate: 50 kSa/s\nVolts", "{v}"),
}


@pytest.mark.parametrize("kind", EXPORTS)
def test_every_export_gives_the_same_waveform(kind, tmp_path):
    path = saved(tmp_path, EXPORTS[kind])
    (waveform,) = read_waveforms(path)
    assert holds_waveforms(path)
    assert (waveform.id, waveform.rate_hz, waveform.label) == ("file.csv", 50_000, None)
    np.testing.assert_allclose(waveform.by_probe[-1], RISE)


@pytest.mark.parametrize(
    ("file", "channel"),
    [
        ("rigol_sequence.csv", "ch1"),
        ("keysight.csv", "CH1"),
        ("ngspice_wrdata_linear.txt", "V(in)"),
        ("ngspice_wrdata.txt", "1"),
    ],
)
def test_a_channel_can_be_chosen(file, channel):
    assert read_waveforms(SAMPLES / file, channel)[0].samples[-1] == 1


def test_an_unknown_channel_is_refused_with_the_choices():
    with pytest.raises(InputError, match="--channel 'CH3' does not name one of 'CH1', 'CH2'"):
        read_waveforms(SAMPLES / "rigol_sequence.csv", "CH3")


def test_uneven_steps_are_resampled():
    (waveform,) = read_waveforms(SAMPLES / "ngspice_wrdata.txt", "2")
    times = np.arange(len(waveform.samples)) / waveform.rate_hz
    assert times[-1] == pytest.approx(5e-4)
    np.testing.assert_allclose(waveform.samples, 1 - np.exp(-times / 1e-4), atol=0.01)


def test_times_rounded_coarser_than_the_step_leave_the_samples_alone(tmp_path):
    samples = np.random.default_rng(0).normal(size=400).round(3)
    (waveform,) = read_waveforms(
        saved(tmp_path, "".join(f"{n * 4e-7:.6f},{v}\n" for n, v in enumerate(samples)))
    )
    assert waveform.rate_hz == pytest.approx(2.5e6, rel=1e-3)
    np.testing.assert_array_equal(waveform.samples, samples)


@pytest.mark.parametrize(("header", "row"), [("time,CH1", "{t:g},{v}"), ("Sample Rate,5e4\nCH1", "{v}")])
@pytest.mark.parametrize("gap", ["", "NaN"])
def test_a_lost_sample_stays_lost(header, row, gap, tmp_path):
    (waveform,) = read_waveforms(saved(tmp_path, export(header, row).replace("0.33\n", f"{gap}\n")))
    assert np.isnan(waveform.samples).nonzero()[0].tolist() == [2]


LAYOUTS = [("", "{v}"), ("CH1", "{v}"), ("CH1,CH2", "{v},{v}"), ("CH1,CH2", "{v},1"), ("time,CH1", "{n},{v}")]


def starting_with(first, header, row):
    lines = export("", row).split()
    return "\n".join([header, row.format(n=0, v=first), *lines[1:]]).lstrip()


@pytest.mark.parametrize(("header", "row"), LAYOUTS)
@pytest.mark.parametrize("first", ["0.0O12", "ERR"])
def test_an_unreadable_first_sample_is_refused_like_any_other(first, header, row, tmp_path):
    with pytest.raises(InputError, match=f"row {1 + bool(header)}, column .* is not a number"):
        read_waveforms(saved(tmp_path, starting_with(first, header, row)))


@pytest.mark.parametrize(("header", "row"), LAYOUTS)
def test_a_first_sample_past_the_range_is_kept(header, row, tmp_path):
    (waveform,) = read_waveforms(saved(tmp_path, starting_with("∞", header, row)))
    np.testing.assert_array_equal(waveform.by_probe[0], [np.inf, *RISE[1:]])


@pytest.mark.parametrize(("header", "row"), [("CH1", "{v}"), ("time,CH1", "{n},{v}")])
def test_a_capture_starts_after_lost_samples_and_says_so(header, row, tmp_path, caplog):
    (waveform,) = read_waveforms(saved(tmp_path, starting_with("NaN", header, row)), "CH1")
    np.testing.assert_array_equal(waveform.samples, RISE[1:])
    assert "no sample" in caplog.text and "row 2" in caplog.text


@pytest.mark.parametrize(("header", "row"), [*LAYOUTS[:3], LAYOUTS[-1]])
def test_a_capture_ends_before_lost_samples_and_says_so(header, row, tmp_path, caplog):
    rows = [row.format(n=n, v=v) for n, v in enumerate([*RISE, "NaN", "NaN"])]
    (whole,) = read_waveforms(saved(tmp_path, "\n".join([header, *rows[:-2], "", ""]).lstrip()))
    assert not caplog.text
    (cut,) = read_waveforms(saved(tmp_path, "\n".join([header, *rows, "", ""]).lstrip()))
    np.testing.assert_array_equal(cut.samples, whole.samples)
    assert "no sample: 2 " in caplog.text and f"row {len(RISE) + 1 + bool(header)}" in caplog.text


def test_a_column_that_numbers_captures_is_no_probe_and_may_not_change(tmp_path):
    content = export("Time,Segment,CH1", "{t:g},1,{v}")
    np.testing.assert_array_equal(read_waveforms(saved(tmp_path, content))[0].samples, RISE)
    with pytest.raises(InputError, match="several captures"):
        read_waveforms(saved(tmp_path, content.replace(",1,0.9", ",2,0.9")))


@pytest.mark.parametrize(("first", "sample"), [("", np.nan), ("０．５", 0.5)])
def test_an_odd_first_sample_makes_no_header(first, sample, tmp_path):
    (waveform,) = read_waveforms(saved(tmp_path, f"{first},0.25\n" + export("", "0.5,{v}")), "1,2")
    np.testing.assert_array_equal(waveform.by_probe[:, 0], [sample, 0.25])


def test_a_ramp_that_is_named_as_a_signal_is_not_the_time(tmp_path):
    assert read_waveforms(saved(tmp_path, export("Vin,Vout", "{t:g},{v}")))[0].probes == ("Vin", "Vout")


@pytest.mark.parametrize("name", ["3.3V_rail", "1.8V out", "3V3", "Vout"])
def test_a_channel_may_be_named_after_its_voltage(name, tmp_path):
    np.testing.assert_array_equal(read_waveforms(saved(tmp_path, export(name, "{v}")), name)[0].samples, RISE)


@pytest.mark.parametrize("footer", ["```", "# exported 2026", "End of report", "-----"])
def test_a_tables_footer_is_no_board(footer, tmp_path):
    path = saved(tmp_path, f"```csv\nid,s0,s1\nSN 1,1,2\nSN 2,3,4\nSN 3,,\n{footer}\n")
    assert [w.id for w in read_waveforms(path)] == ["SN 1", "SN 2", "SN 3"]


def test_two_captures_in_a_file_are_refused(tmp_path):
    with pytest.raises(InputError, match="row 32"):
        read_waveforms(saved(tmp_path, export("time,CH1", "{t:g},{v}") + export("", "{t:g},{v}")))


@pytest.mark.parametrize(
    "content",
    [
        "label,s0,s1,s2\nNF,0.5,-1.234,2\nR1,1,2,3\n",
        "s2,s1,s0,Label\n2,-1.234,0.5,NF\n3,2,1,R1\n",
        "label,0,1,2\nNF,0.5,-1.234,2\nR1,1,2,3\n",
        "Boards\n\nlabel;s0;s1;s2;Remarks\n;V;V;V;\nNF;0,5;−1,234;2;ok\n;;;;\nR1;1;2;3;\nTotal;1,5;0,766;5;\nEnd\n",
        ",time,label,a,b,c,d\n0,2026-03-14 10:00,NF,0.5,-1.234,2,\n1,2026-03-14 10:01,R1,1,2,3,\n",
    ],
)
def test_every_labelled_table_gives_the_same_waveforms(content, tmp_path):
    path = saved(tmp_path, content)
    found = [(w.id, w.label, w.samples.tolist()) for w in read_waveforms(path)]
    assert found == [("file.csv:1", "NF", [0.5, -1.234, 2]), ("file.csv:2", "R1", [1, 2, 3])]
    assert holds_waveforms(path)


def test_a_table_may_have_ids_and_rates_and_no_labels(tmp_path):
    waveforms = read_waveforms(saved(tmp_path, "id,rate_hz,s0,s1\n007,5e5,1,2\n008,,3,\n009,,,\n"))
    assert [(w.id, w.rate_hz, w.label) for w in waveforms] == [
        ("007", 5e5, None),
        ("008", None, None),
        ("009", None, None),
    ]
    np.testing.assert_array_equal([w.samples for w in waveforms], [[1, 2], [3, np.nan], [np.nan, np.nan]])


@pytest.mark.parametrize("rows", [1, 2, 40])
@pytest.mark.parametrize(
    "header",
    [
        "",
        ",".join(f"s{n}" for n in range(20)),
        ",".join(map(str, range(20))),
        ",".join("abcdefghijklmnopqrst"),
    ],
)
def test_a_table_may_hold_samples_alone(header, rows, tmp_path):
    samples = np.random.default_rng(0).normal(size=(rows, 20)).round(4)
    samples[:, 0] = 0
    path = saved(tmp_path, "\n".join([header, *(",".join(map(str, row)) for row in samples)]))
    np.testing.assert_array_equal([w.samples for w in read_waveforms(path)], samples)


def test_a_label_typed_another_way_is_the_same_class(tmp_path, caplog):
    waveforms = read_waveforms(saved(tmp_path, "label,s0,s1\nnf.,1,2\nNF,1,2\nNF,1,2\n,1,2\n"))
    assert [w.label for w in waveforms] == ["NF", "NF", "NF", None]
    assert "'nf.' as 'NF'" in caplog.text


@pytest.mark.parametrize(
    ("row", "message"), [("NF,1,high", "row 3, column 's1'"), ("NF,1,2,5", "more numbers than the header")]
)
def test_a_spoilt_row_is_refused_by_name(row, message, tmp_path):
    with pytest.raises(InputError, match=message):
        read_waveforms(saved(tmp_path, f"label,s0,s1\nNF,1,2\n{row}\nNF,1,2\n"))


def test_a_folder_is_a_class(tmp_path):
    for name in ("NF/b10.csv", "NF/b2.csv", "R1 open/b1.csv", "loose.csv", "NF/.DS_Store", "NF/screen.png"):
        saved(tmp_path, EXPORTS["no header"], name)
    assert [(w.id, w.label) for w in read_waveforms(tmp_path)] == [
        ("NF/b2.csv", "NF"),
        ("NF/b10.csv", "NF"),
        ("R1 open/b1.csv", "R1 open"),
        ("loose.csv", None),
    ]


@given(st.sampled_from([*EXPORTS.values(), "id,label,s0,s1\na,NF,1,2\nb,R1,3,4\n"]), st.data())
def test_a_damaged_export_is_read_or_refused_and_never_crashes(tmp_path_factory, content, data):
    for _ in range(3):
        at, cut = data.draw(st.integers(0, len(content))), data.draw(st.integers(0, 200))
        content = (
            content[:at] + data.draw(st.sampled_from([*',;"\n -', "label", "0", "nan"])) + content[at + cut :]
        )
    try:
        assert all(len(w.samples) for w in read_waveforms(saved(tmp_path_factory.getbasetemp(), content)))
    except InputError as error:
        assert "file.csv" in str(error)


def test_a_lettered_channel_is_chosen_by_its_letter(tmp_path):
    path = saved(tmp_path, export("Time,Channel A,Channel B", "{t:e},{v},1"))
    assert np.allclose(read_waveforms(path, "a")[0].samples, RISE)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le"])
def test_a_spice_raw_file_is_refused(encoding, tmp_path):
    raw = export("Title: rc\nPlotname: Transient Analysis\nValues:", " {n}\t{t:e}\n\t{v}")
    with pytest.raises(InputError, match="wrdata"):
        read_waveforms(saved(tmp_path, raw.encode(encoding)))


def test_a_boards_number_is_its_id_and_no_sample(tmp_path):
    (waveform,) = read_waveforms(saved(tmp_path, "board_no,label,s0,s1\n17,NF,0.5,0.7\n"))
    assert (waveform.id, waveform.samples.tolist()) == ("17", [0.5, 0.7])


@pytest.mark.parametrize(
    "header",
    [
        "Time,CH1,CH2",
        ",CH1,CH2\nSecond,Volt,Volt",
        "Source,CH1,CH2\nVertical Units,V,V\nVertical Scale,1.0,0.5\nModel,X,X\nSecond,Volt,Volt",
        "Channel,CH1,CH2\nProbe,10X,10X\n\nTime,Voltage,Voltage",
        "s,V,V\nTime,CH1,CH2",
    ],
)
def test_every_channel_is_a_probe_by_its_name_in_whichever_row(header, tmp_path):
    path = saved(tmp_path, export(header, "{t:e},{v},{n}"))
    (both,), (swapped,), (one,) = (read_waveforms(path, channel) for channel in (None, "CH2,CH1", "CH1"))
    assert (both.probes, swapped.probes, one.probes) == (("CH1", "CH2"), ("CH2", "CH1"), ())
    np.testing.assert_allclose(both.by_probe, [RISE, range(30)])
    np.testing.assert_allclose(swapped.by_probe, both.by_probe[::-1])
    np.testing.assert_allclose(one.samples, RISE)


def test_a_table_may_have_several_probes_and_say_what_was_simulated(tmp_path):
    header = ",".join(["label", "part", "size", "simulated", *sample_names(["out", "in"], 2)])
    path = saved(tmp_path, f"{header}\nNF,,,1,1,2,3,4\nR1_high,R1,1.5,,5,6,7,8\n")
    good, bad = read_waveforms(path)
    assert (good.probes, good.by_probe.tolist(), good.simulated) == (("out", "in"), [[1, 2], [3, 4]], True)
    assert (good.part, good.size, bad.part, bad.size, bad.simulated) == (None, None, "R1", 1.5, False)
    assert read_waveforms(path, "in")[1].samples.tolist() == [7, 8]


@pytest.mark.parametrize("header", ["", "CH1,CH2"])
def test_channels_without_a_time_are_one_capture(header, tmp_path):
    traces = np.round([np.sin(np.arange(200) / 5), np.cos(np.arange(200) / 5)], 4)
    path = saved(tmp_path, "\n".join([header, *(f"{a},{b}" for a, b in traces.T)]))
    np.testing.assert_array_equal([w.samples for w in read_waveforms(path, "2")], traces[1:])
    np.testing.assert_array_equal([w.by_probe for w in read_waveforms(path)], [traces])


@pytest.mark.parametrize("row", ["{v},1", "{ms:.2f}5e2,1"], ids=["a step response", "a ramp"])
@pytest.mark.parametrize(("header", "rate_hz"), [("Sample Rate,50000", None), ("", 5e4), ("CH1,CH2", None)])
def test_a_rising_channel_is_not_the_time_where_a_rate_or_a_name_says_so(header, rate_hz, row, tmp_path):
    (waveform,) = read_waveforms(saved(tmp_path, export(header, row)), rate_hz=rate_hz)
    assert waveform.by_probe.shape == (2, 30)


@pytest.mark.parametrize("header", ["x-axis,1\nsecond,Volt", "", "Sample Interval,1e-5\nTIME,CH1"])
@pytest.mark.parametrize("gap", [1e-5, 8e-4])
def test_a_time_that_jumps_is_never_smoothed_over(header, gap, tmp_path):
    rows = (f"{n * 1e-5 + n // 30 * gap:e},{RISE[n % 30]}" for n in range(90))
    with pytest.raises(InputError, match="jumps at row"):
        read_waveforms(saved(tmp_path, "\n".join([header, *rows])))


def test_channels_with_times_of_their_own_are_not_one_capture(tmp_path):
    path = saved(tmp_path, export("Time,CH1,Time,CH2", "{t:e},1,{ms:e},{v}"))
    with pytest.raises(InputError, match="--channel"):
        read_waveforms(path)
    assert read_waveforms(path, "CH2")[0].rate_hz == 50


@pytest.mark.parametrize("mark", ["∞", "-∞", "Infinity", "9.9E+37"])
def test_a_sample_past_the_scopes_range_is_infinite(mark, tmp_path):
    content = export("Time,Channel A\n(us),(mV)\n", "{n}0,{mv}").replace(",330.0\n", f",{mark}\n")
    assert np.isinf(read_waveforms(saved(tmp_path, content))[0].samples).nonzero()[0].tolist() == [2]


@pytest.mark.parametrize(
    ("row", "column", "labels"),
    [
        ("{0}\t{1}", "1", {"1", "2"}),
        ("{0:.7e}\t{1}", "1", {"1", "2"}),
        ("{0}\t{1}\t", "1", {"1", "2"}),
        ("{1}\t{0}", "31", {"1", "2"}),
        ("class {0}\t{1}", "1", {"class 1", "class 2"}),
    ],
)
@pytest.mark.parametrize("classes", [[1, 2] * 6, [1] * 50 + [2] * 50], ids=["mixed", "sorted"])
def test_labels_without_a_header_are_asked_about_and_never_samples(row, column, labels, classes, tmp_path):
    path = saved(tmp_path, "\n".join(row.format(n, "\t".join(map(str, RISE))) for n in classes))
    with pytest.raises(InputError, match=f"--label {column}"):
        read_waveforms(path)
    waveforms = read_waveforms(path, label=column)
    assert {w.label for w in waveforms} == labels
    np.testing.assert_array_equal([w.samples for w in waveforms], [RISE] * len(classes))
