"""Small made-up files in the shapes that loggers, laboratories and agencies export."""

import pytest

from wqcast.tasks.ingest.errors import InputError

CASES = {
    "NWIS instantaneous values, two sites": (
        '# comment with a " in it\n#\n'
        "agency_cd\tsite_no\tdatetime\ttz_cd\t111_00300\t111_00300_cd\n5s\t15s\t20d\t6s\t14n\t10s\n"
        "USGS\t0101\t2023-07-01 00:00\tEDT\t7.5\tP\nUSGS\t0101\t2023-07-01 00:15\tEDT\tEqp\tP\n"
        "#\n# next site\nagency_cd\tsite_no\tdatetime\ttz_cd\t222_00060\t222_00060_cd\n5s\t15s\t20d\t6s\t14n\t10s\n"
        "USGS\t0202\t2023-07-01 00:00\tCDT\t100\tA:e\n",
        [
            ("0101", "do", "2023-07-01 04:00", 7.5, ""),
            ("0101", "do", "2023-07-01 04:15", -9999, "error code"),
            ("0202", "flow", "2023-07-01 05:00", 2.832, "A:e"),
        ],
    ),
    "Water Quality Portal": (
        "ActivityTypeCode,ActivityStartDate,ActivityStartTime/Time,ActivityStartTime/TimeZoneCode,"
        "MonitoringLocationIdentifier,ResultDetectionConditionText,CharacteristicName,ResultSampleFractionText,"
        "ResultMeasureValue,ResultMeasure/MeasureUnitCode,DetectionQuantitationLimitMeasure/MeasureValue,"
        "DetectionQuantitationLimitMeasure/MeasureUnitCode\n"
        "Sample,2020-01-02,10:00:00,EST,W1,,Phosphorus,Total,0.2,mg/l as P,,\n"
        "Sample,2020-01-02,10:00:00,EST,W1,,Phosphorus,Dissolved,0.1,mg/l as P,,\n"
        "Sample,2020-01-02,10:00:00,EST,W1,,Dissolved oxygen (DO),Dissolved,9,mg/l,,\n"
        "Sample,2020-01-02,10:00:00,EST,W1,,Dissolved oxygen (DO),,88,% saturatn,,\n"
        "Sample,2020-01-02,10:00:00,EST,W1,Not Detected,Ammonia,Dissolved,,mg/l,20,ug/l\n"
        "Quality Control Sample-Field Blank,2020-01-02,11:00:00,EST,W1,,Phosphorus,Total,0.001,mg/l as P,,\n",
        [
            ("W1", "do", "2020-01-02 15:00", 9, ""),
            ("W1", "do_saturation", "2020-01-02 15:00", 88, ""),
            ("W1", "nh3n", "2020-01-02 15:00", 0.02, "<"),
            ("W1", "tp", "2020-01-02 15:00", 0.2, ""),
        ],
    ),
    "EXO sonde": (
        "KOR Export File\nFILE CREATED:,3/20/2021 10:00\n,,,,MEAN VALUE:,14.1\n\n"
        "Date (MM/DD/YYYY),Time (HH:mm:ss),Time (Fract. Sec),Site Name,ODO % sat,ODO mg/L,"
        "SpCond µS/cm,Cond µS/cm,pH mV,Temp °F\n"
        "03/04/2021,1:15:00 PM,0,Weir,95,9.5,400,300,-30,50\n",
        [
            ("Weir", "conductivity", "2021-03-04 13:15", 400, ""),
            ("Weir", "do", "2021-03-04 13:15", 9.5, ""),
            ("Weir", "do_saturation", "2021-03-04 13:15", 95, ""),
            ("Weir", "water_temp", "2021-03-04 13:15", 10, ""),
        ],
    ),
    "HOBO": (
        'Plot Title: Pond\n#,"Date Time, GMT-05:00","Temp, °F (LGR S/N: 1, SEN S/N: 1)",Stopped (LGR S/N: 1)\n'
        "1,07/21/19 12:30:00 AM,68,\n2,07/21/19 12:31:00 AM,,Logged\n",
        [("Pond", "water_temp", "2019-07-21 05:30", 20, "")],
    ),
    "Campbell totals and means end their period": (
        '"TOA5","Mast","CR300"\n"TIMESTAMP","RECORD","AirTC_Avg","Rain_mm_Tot","AirTC_Max"\n'
        '"TS","RN","Deg C","mm","Deg C"\n'
        '"","","Avg","Tot","Max"\n"2022-01-01 01:00:00",0,"NAN",0.2,9\n"2022-01-01 02:00:00",1,5,-7999,9\n',
        [
            ("Mast", "air_temp", "2022-01-01 01:00", 5, ""),
            ("Mast", "rain", "2022-01-01 00:00", 0.2, ""),
            ("Mast", "rain", "2022-01-01 01:00", -7999, "error code"),
        ],
    ),
    "historian tags with OPC quality": (
        "TagName,DateTime,Value,Quality\nWORKS1.EFF.DO.PV,2022-01-01 00:00,2.5,192\n"
        "WORKS1.EFF.DO.SP,2022-01-01 00:00,2,192\n"
        "WORKS1.INF.COD.PV,2022-01-01 00:00,500,192\nWORKS1.EFF.DO.PV,2022-01-01 01:00,0,0\n",
        [
            ("WORKS1", "do", "2022-01-01 00:00", 2.5, ""),
            ("WORKS1", "do", "2022-01-01 01:00", 0, "0"),
            ("WORKS1", "influent_cod", "2022-01-01 00:00", 500, ""),
        ],
    ),
    "AQS hourly": (
        "State Code,County Code,Site Num,Parameter Name,Date Local,Time Local,Date GMT,Time GMT,"
        "Sample Measurement,Units of Measure\n"
        "01,003,0010,PM2.5 - Local Conditions,2020-07-01,19:00,2020-07-02,01:00,8,Micrograms/cubic meter (LC)\n",
        [("01-003-0010", "pm25", "2020-07-02 01:00", 8, "")],
    ),
    "Chinese plant under merged headings": (
        "日报表\n,进水,,出水,\n日期,COD,氨氮,COD,氨氮\n,mg/L,mg/L,mg/L,mg/L\n2023年5月6日,300,30,20,0.025L\n平均值,300,30,20,1\n",
        [
            ("site", "cod", "2023-05-06 00:00", 20, ""),
            ("site", "influent_cod", "2023-05-06 00:00", 300, ""),
            ("site", "influent_nh3n", "2023-05-06 00:00", 30, ""),
            ("site", "nh3n", "2023-05-06 00:00", 0.025, "<"),
        ],
    ),
    "UK-AIR, hour ending": (
        "All Data GMT hour ending\nDate,time,PM<sub>2.5</sub> particulate matter (Hourly measured),status,unit\n"
        "31-07-2020,24:00,13,R,ugm-3 (FIDAS)\n",
        [("site", "pm25", "2020-07-31 23:00", 13, "")],
    ),
    "a sonde's pressure is its depth": (
        "Location Name = Creek\nTime Offset = -05:00:00\n\nDate Time,pH (pH) (111111),Pressure (psi) (222222)\n"
        "2021-07-01 10:00,7,14.9\n",
        [("Creek", "ph", "2021-07-01 15:00", 7, "")],
    ),
    "German": (
        "Messstelle;Datum;Uhrzeit;Sauerstoff [mg/l];Leitfähigkeit [mS/m]\n007;03.04.2021;24:00;8,5;1.234,5\n",
        [("007", "conductivity", "2021-04-04 00:00", 12345, ""), ("007", "do", "2021-04-04 00:00", 8.5, "")],
    ),
    "species": (
        "time,Ammonia (mg/L as NH4),Total P (ug/L as PO4)\n2020-01-01T00:00+08:00,1.288,3066\n",
        [("site", "nh3n", "2019-12-31 16:00", 1, ""), ("site", "tp", "2019-12-31 16:00", 1, "")],
    ),
    "a unit column beside each value": (
        "time,temp,temp_unit,DO,unit\n2020-01-01 00:00,50,degF,90,%\n2020-01-01 01:00,10,degC,,\n",
        [
            ("site", "do_saturation", "2020-01-01 00:00", 90, ""),
            ("site", "water_temp", "2020-01-01 00:00", 10, ""),
            ("site", "water_temp", "2020-01-01 01:00", 10, ""),
        ],
    ),
    "remarks before their values": (
        "date,Remark,TP,Remark,NH3-N\n2020-01-01,<,0.01,,0.5\n2020-01-02,,,<,0.1\n",
        [
            ("site", "nh3n", "2020-01-01 00:00", 0.5, ""),
            ("site", "nh3n", "2020-01-02 00:00", 0.1, "<"),
            ("site", "tp", "2020-01-01 00:00", 0.01, "<"),
        ],
    ),
    "a lone qualifier is not the whole row's": (
        "date,TP,qualifier,pH\n2020-01-01,0.01,<,7\n",
        [("site", "ph", "2020-01-01 00:00", 7, ""), ("site", "tp", "2020-01-01 00:00", 0.01, "<")],
    ),
    "time in parts, and a compass": (
        "year,month,day,hour,TEMP,wd\n2020,1,2,3,-5,NNE\n",
        [("site", "air_temp", "2020-01-02 03:00", -5, ""), ("site", "wind_direction", "2020-01-02 03:00", 22.5, "")],
    ),
    "a month column is not a clock": ("date,month,ph\n2020-03-05,3,7\n", [("site", "ph", "2020-03-05 00:00", 7, "")]),
    "hhmm without zeros": (
        "date,time,ph\n20200305,15,7\n20200305,930,8\n",
        [("site", "ph", "2020-03-05 00:15", 7, ""), ("site", "ph", "2020-03-05 09:30", 8, "")],
    ),
    "Unix time": ("timestamp,ph\n1600000000,7\n", [("site", "ph", "2020-09-13 12:26", 7, "")]),
    "spreadsheet days": ("time,ph\n44197.25,7\n", [("site", "ph", "2021-01-01 06:00", 7, "")]),
    "months": ("month,ph\n2020-02,7\n", [("site", "ph", "2020-02-01 00:00", 7, "")]),
    "the quantity in the title": (
        "Daily Total Rainfall (mm) at the park\nYear,Month,Day,Value\n2020,1,1,Trace\n2020,1,2,***\n2020,1,3,4\n"
        "*** none\n",
        [("site", "rain", "2020-01-01 00:00", 0, ""), ("site", "rain", "2020-01-03 00:00", 4, "")],
    ),
    "a station column by another name": (
        "time,borehole,ph\n2020-01-01 00:00,north,7\n2020-01-01 00:00,south,8\n2020-01-01 01:00,north,\n"
        "2020-01-01 01:00,south,\n",
        [("north", "ph", "2020-01-01 00:00", 7, ""), ("south", "ph", "2020-01-01 00:00", 8, "")],
    ),
    "cities that share no day": (
        "城市,日期,PM2.5\n甲市,2020-01-01,50\n乙市,2020-01-02,60\n",
        [("乙市", "pm25", "2020-01-02 00:00", 60, ""), ("甲市", "pm25", "2020-01-01 00:00", 50, "")],
    ),
    "a city does not hide its monitors": (
        "city,monitor,date,pm25\nX,east,2020-01-01,5\nX,west,2020-01-01,6\nX,east,2020-01-02,\nX,west,2020-01-02,\n",
        [("east", "pm25", "2020-01-01 00:00", 5, ""), ("west", "pm25", "2020-01-01 00:00", 6, "")],
    ),
    "NH3 among particles is a gas": (
        "date,PM2.5,NH3,temp\n2020-01-01,50,25,3\n",
        [("site", "air_temp", "2020-01-01 00:00", 3, ""), ("site", "pm25", "2020-01-01 00:00", 50, "")],
    ),
    "NH3 beside ammonium is the un-ionised part": (
        "date,NH3 mg/L,NH4+ -N mg/L\n2020-01-01,0.01,0.4\n2020-01-02,0.01,\n",
        [("site", "nh3n", "2020-01-01 00:00", 0.4, "")],
    ),
    "NH3 alone is ammonia": ("date,NH3 mg/L\n2020-01-01,0.4\n", [("site", "nh3n", "2020-01-01 00:00", 0.4, "")]),
    "NWIS daily values give pH as a median": (
        "site_no\tdatetime\t1_00400_00001\t2_00400_00008\n15s\t20d\t14n\t10s\n0101\t2023-07-01\t9\t7\n",
        [("0101", "ph", "2023-07-01 00:00", 7, "")],
    ),
    "PurpleAir is in Fahrenheit": (
        "time_stamp,sensor_index,temperature,pm2.5_cf_1,pm2.5_atm\n1600000000,12,50,7,6\n",
        [("12", "air_temp", "2020-09-13 12:26", 10, ""), ("12", "pm25", "2020-09-13 12:26", 6, "")],
    ),
    "a method after the name": (
        'date,"Solids, Suspended at 105 C (mg/l)",Wind Speed - Resultant (km/h),"Low Range, μS/cm"\n'
        "2020-01-01,4,36,9\n",
        [
            ("site", "conductivity", "2020-01-01 00:00", 9, ""),
            ("site", "ss", "2020-01-01 00:00", 4, ""),
            ("site", "wind_speed", "2020-01-01 00:00", 10, ""),
        ],
    ),
    "merged cells": (
        "station,date,time,ph\nA,2020-01-01,08:00,7\n,,09:00,8\n",
        [("A", "ph", "2020-01-01 08:00", 7, ""), ("A", "ph", "2020-01-01 09:00", 8, "")],
    ),
    "what is measured beside the targets": (
        "time,NO3 (mg/L),PO4-P (ug/L),Chl-a (mg/L),Salinity (ppt),Gage height (ft),Free chlorine (mg/L),"
        "Solar rad (kW/m2)\n"
        "2020-01-01,10,50,0.004,12,10,0.8,0.3\n",
        [
            ("site", name, "2020-01-01 00:00", value, "")
            for name, value in {
                "chlorine": 0.8,
                "chlorophyll": 4,
                "nitrate": 2.259,
                "orthophosphate": 0.05,
                "radiation": 300,
                "salinity": 12,
                "water_level": 3.048,
            }.items()
        ],
    ),
    "gases by volume": (
        "time,NO2 (ppb),Ozone (ppm)\n2020-01-01,10,0.05\n",
        [("site", "no2", "2020-01-01 00:00", 18.8, ""), ("site", "o3", "2020-01-01 00:00", 98, "")],
    ),
    "NO2 in water is nitrite": ("time,pH,NO2 (ppm)\n2020-01-01,7,0.1\n", [("site", "ph", "2020-01-01 00:00", 7, "")]),
    "a plant's inlet and outlet": (
        "time,COD_in,COD_out,Influent flow (L/s),Ammonia in mg/L\n2020-01-01,400,30,250,\n",
        [
            ("site", "cod", "2020-01-01 00:00", 30, ""),
            ("site", "influent_cod", "2020-01-01 00:00", 400, ""),
            ("site", "influent_flow", "2020-01-01 00:00", 0.25, ""),
        ],
    ),
    "a header and its units as comments": (
        "#YY MM DD hh mm WSPD WTMP\n#yr mo dy hr mn m/s degF\n2021 02 03 04 50 MM 50\n",
        [("site", "water_temp", "2021-02-03 04:50", 10, "")],
    ),
    "ranges above the header are not dates": (
        "Limits,0-60,0-100,0-80\nDate,PM2.5,PM10,SO2\n2020-01-01,5,,\n",
        [("site", "pm25", "2020-01-01 00:00", 5, "")],
    ),
    "a zero for a non-detect is its limit": (
        "date,analyte,result,unit,flag,MDL,MDL unit\n2020-01-01,TP,0,mg/L,ND,20,ug/L\n2020-01-02,TP,0,mg/L,,20,ug/L\n",
        [("site", "tp", "2020-01-01 00:00", 0.02, "<"), ("site", "tp", "2020-01-02 00:00", 0, "")],
    ),
    "precipitation is the total": (
        "date,rain (mm),precipitation (mm)\n2020-01-01,1,3\n",
        [("site", "rain", "2020-01-01 00:00", 3, "")],
    ),
    "one station in three spellings": (
        "station,date,do\nMill\xa0Weir,2020-01-01,8\nMILL  WEIR,2020-01-02,1\nmillweir,2020-01-03,2\n",
        [("Mill Weir", "do", f"2020-01-0{day} 00:00", value, "") for day, value in ((1, 8), (2, 1), (3, 2))],
    ),
    "flags named after a dotted column are no tags": (
        "site,time,Water.Temp.C,Flag.Water.Temp.C\nA,2020-01-01,5,3\n",
        [("A", "water_temp", "2020-01-01 00:00", 5, "3")],
    ),
    "marks in a column with no name": (
        "time,pH,,DO\n2020-01-01,7,#,8\n",
        [("site", "do", "2020-01-01 00:00", 8, ""), ("site", "ph", "2020-01-01 00:00", 7, "#")],
    ),
    "the errors of a column that is not read": (
        "time,pH,Turb_north,Blower\n2020-01-01,7,Bad,Bad\n2020-01-02,,Bad,3\n",
        [("site", "ph", "2020-01-01 00:00", 7, "")],
    ),
    "a zone in a table of details above the header": (
        "Place,Time Zone,Height\nHill,-3,20\ntime,GHI,Wind speed\n2020-01-01 12:00,500,\n",
        [("site", "radiation", "2020-01-01 15:00", 500, "")],
    ),
    "two exports joined, their columns swapped": (
        "time,ph,do\n2020-01-01 00:00,7,\ntime,do,ph\n2020-01-01 01:00,9,\n",
        [("site", "do", "2020-01-01 01:00", 9, ""), ("site", "ph", "2020-01-01 00:00", 7, "")],
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_shape_is_read_right(read, case):
    text, expected = CASES[case]
    assert read(text).rows == expected


@pytest.mark.parametrize(
    ("text", "cause", "setting", "first"),
    [
        ("time,ph\n03/04/2021,7\n", "date_order", {"date_order": "dmy"}, "2021-04-03 00:00"),
        ("time,ph\n04-01 04:00,7\n", "year", {"year": 2021}, "2021-04-01 04:00"),
        ("time,doph,\n2021-01-01,9,7\n", "names", {"names": ["time", "x", "ph"]}, "2021-01-01 00:00"),
        ("time;ph\n2021-01-01;7,000\n", "decimal", {"decimal": ","}, "2021-01-01 00:00"),
        ("time,ph\n2021_032,7\n", "time_format", {"time_columns": "time", "time_format": "%Y_%j"}, "2021-02-01 00:00"),
        ("time,AI_7\n2021-01-01,7\n", "columns", {"columns": {"AI_7": "ph"}}, "2021-01-01 00:00"),
        ("time,ph,ph\n2021-01-01,7,8\n", "names", {"names": ["time", "ph", "x"]}, "2021-01-01 00:00"),
        ("2021-01-01,7\n2021-01-02,\n", "names", {"names": ["time", "ph"]}, "2021-01-01 00:00"),
    ],
)
def test_ambiguity_names_the_setting_that_resolves_it(read, text, cause, setting, first):
    with pytest.raises(InputError, match=cause):
        read(text)
    assert read(text, **setting).rows == [("site", "ph", first, 7, "")]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "empty"),
        ("station,ph\nA,7\n", "no time column"),
        ("item,2021-01-01,2021-01-02,2021-01-03\nph,7,7,7\n", "transposed"),
        ("time,ph\n13/01/2021,7\n01/13/2021,7\n", "day first"),
        ("time,ph,do\n2021-01-01,7,8\n2021-01-02,7", "truncated"),
        ('time,ph,note\n2021-01-01,7,"a\n2021-01-02,7,b\n2021-01-03,7,"c\n', "quote"),
        ("time,tz,ph\n2021-01-01 00:00,XYZT,7\n", "not a known time zone"),
        ("time (GMT 04:00),ph\n2021-01-01 00:00,7\n", "not a known time zone"),
        ("time,conductivity\n2021-01-01,0.7 mS/cm\n", "mS/cm"),
        ('DATE,WND,CIG,TMP,DEW\n2020-01-01T00:00,"1,1,N,0010,1",,"+0100,1","+0020,1"\n', "Integrated Surface"),
        ("date,PRCP,TMIN\n2020-01-01,1,2\n", '"PRCP" = { parameter = "rain", unit = "mm" }'),
        ("date,item,01,02,03,04\n2021-01-01,PM2.5,1,2,3,4\n", "across the columns"),
        ("time,ph\n10:00,7\n11:00,8\n", "no date"),
        ("time,ph,do\n3 Dezember 2021 г 10:00,7,8\n", "time_format"),
        ("#ZRXPVERSION3|*|\n20210101000000 7\n", "ZRXP"),
        ("time,x,ph,do\n" + "2021-01-01,7,8\n" * 3, "shifted"),
    ],
)
def test_refusal_names_its_cause(read, text, cause):
    with pytest.raises(InputError, match=cause):
        read(text)


@pytest.mark.parametrize("clock", [" 00:00:00", "T00:00", " 12:00:00 AM"])
def test_dates_with_a_clock_of_zeros_are_dates(read, clock):
    def periods(clock, **layout):
        text = "date,ph\n" + "".join(f"2021-07-0{day}{clock},7\n" for day in (1, 2, 3))
        found = read(text, "America/New_York", **layout)
        return found.readings[["start", "end"]].to_numpy().tolist(), found.layouts[0].model_dump(exclude_defaults=True)

    days, saved = periods(clock)
    assert days == periods("")[0] == periods(clock, **saved)[0]
    assert all(start == end for start, end in periods(" 10:00:00")[0])


def test_units_that_a_format_leaves_to_the_download_are_not_guessed(read):
    text = "DATE,REPORT_TYPE,HourlyDryBulbTemperature,HourlyRelativeHumidity\n2021-07-01T00:51:00,FM-15,50,60\n"
    found = read(text, "America/New_York")
    assert found.rows == [("site", "humidity", "2021-07-01 05:51", 60, "")]
    assert "states no unit" in found.ignored["HourlyDryBulbTemperature"]
    columns = {"HourlyDryBulbTemperature": {"parameter": "air_temp", "unit": "°F"}}
    assert read(text, "America/New_York", columns=columns).rows == [("site", "air_temp", "2021-07-01 05:51", 10, "")]


def test_false_matches_are_left_out_and_later_runs_do_not_ask_for_them(read):
    text = (
        "Date Time,Temperature (°C) (777777),Barometric Pressure (mbar) (777777),Temperature (°C) (111111),"
        "pH,Pressure (psi) (222222),NH3 mg/L,NH4-N mg/L\n2021-07-01 10:00,31,1001,18,7,15,0.01,0.4\n"
    )
    first = read(text)
    assert [row[1::2] for row in first.rows] == [("nh3n", 0.4), ("ph", 7), ("pressure", 1001), ("water_temp", 18)]
    later = read(text, **first.layouts[0].model_dump(exclude_defaults=True))
    assert (later.rows, later.read_log.notices) == (first.rows, [])


def test_one_station_name_is_not_put_on_several(read):
    text = "site,time,ph\nA,2021-01-01,7\nB,2021-01-02,8\n"
    with pytest.raises(InputError, match="several stations"):
        read(text, station="weir")
    assert [row[::3] for row in read(text, station="weir", where={"site": "B"}).rows] == [("weir", 8)]


def test_rows_can_be_filtered(read):
    text = "time,depth,type,ph\n2021-01-01,1,Routine,7\n2021-01-01,5,routine,8\n2021-01-01,1,QC check,9\n"
    assert [row[3] for row in read(text, where={"depth": 1}, exclude={"type": "qc*"}).rows] == [7]


def test_duplicates_are_dropped_and_replicates_kept_but_totals_never_doubled(read):
    found = read("time,ph,rain\n2021-01-01,8,1\n2021-01-01,7,3\n2021-01-01,7,3\n")
    assert [row[1::2] for row in found.rows] == [("ph", 7), ("ph", 8), ("rain", 3)]
    assert found.read_log.counts == {"duplicates": 2, "replicates": 2}


def test_listed_tags_take_each_row_s_unit_and_similar_tags_stay_apart(read):
    text = "tag,time,value,unit\nA1.1,2021-01-01,50,degF\nA11,2021-01-01,20,degC\nB,2021-01-01,3,\n"
    columns = {tag: {"parameter": "water_temp", "station": name} for tag, name in (("A1.1 (degF)", "x"), ("A11", "y"))}
    assert [row[::3] for row in read(text, columns=columns).rows] == [("x", 10), ("y", 20)]
