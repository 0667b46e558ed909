"""Made-up readings in the layouts that weather services and data portals write."""

import numpy as np
import pandas as pd
import pytest

from gapfarm.data.read_options import ReadOptions
from gapfarm.data.reading import read_frame
from gapfarm.data.record import Flag
from gapfarm.data.variables import STANDARD
from tests.core.data.tables import stamps, values

SMHI = (
    "Stationsnamn;Stationsnummer;Stationsnät;Mäthöjd (meter över marken)|Ås A;99999;SMHIs;2.0||"
    "Parameternamn;Beskrivning;Enhet|{0};{1};{2}||"
    "Tidsperiod (fr.o.m);Tidsperiod (t.o.m);Höjd (meter över havet);Latitud;Longitud|"
    "2009-07-01 00:00:00;2024-09-01 06:00:00;1.5;55.3;12.8||"
)
SMHI_HOURS = SMHI + (
    "Datum;Tid (UTC);{0};Kvalitet;;Tidsutsnitt:|2024-01-13;01:00:00;1.5;G;;Data (utom de senaste)|"
    "2024-01-13;02:00:00;2.5;Y;;Tidsperiod (fr.o.m.) = 2009-07-01 00:00:00 (UTC)|"
    "2024-01-13;03:00:00;3.5;G|2024-01-13;04:00:00;4.5;G"
)
SMHI_DAYS = SMHI + (
    "Från Datum Tid (UTC);Till Datum Tid (UTC);Representativt dygn;{0};Kvalitet;;Tidsutsnitt:|"
    "2024-01-12 18:00:01;2024-01-13 18:00:00;2024-01-13;1.5;G;;Data|"
    "2024-01-13 18:00:01;2024-01-14 18:00:00;2024-01-14;2.5;G|"
    "2024-01-14 18:00:01;2024-01-15 18:00:00;2024-01-15;3.5;G|"
)
POWER = (
    "-BEGIN HEADER-|NASA/POWER Source Native Resolution Hourly Data|"
    "Dates (month/day/year): 01/13/2024 through 01/13/2024 in {}|Parameter(s):|"
    "T2M             MERRA-2 Temperature at 2 Meters (C) |"
    "PRECTOTCORR     MERRA-2 Precipitation Corrected ({}) |-END HEADER-|"
    "YEAR,MO,DY,HR,T2M,PRECTOTCORR|2024,1,13,1,10,24|2024,1,13,2,-999,-999|2024,1,13,3,11,0|"
)
LCD = (
    "STATION,DATE,REPORT_TYPE,SOURCE,DailyMaximumDryBulbTemperature,DailyPrecipitation,"
    "HourlyDryBulbTemperature,HourlyPrecipitation,HourlyWindDirection,HourlyWindSpeed,REPORT_TYPE|"
    "{0},2024-01-13T01:00:00,FM-15,7,,,{1},{2},VRB,{3},FM-15|"
    "{0},2024-01-13T02:00:00,FM-15,7,,,{1}s,T,100,0,FM-15|"
    "{0},2024-01-13T23:59:00,SOD  ,6,60,1.5,,,,,SOD  |"
)
HOUR_1, DAY_13 = "2024-01-13T01:00", "2024-01-13T00:00"

# The text, its first stamp, its hours ahead of UTC, and each standard variable's first reading.
PORTALS = {
    "NSRDB": (
        "Source,Location ID,Latitude,Time Zone,Local Time Zone,Dew Point Units,Temperature Units,"
        "Pressure Units,Wind Speed|NSRDB,1,40.5,0,-7,c,c,mbar,m/s|"
        "Year,Month,Day,Hour,Minute,Dew Point,Temperature,Pressure,Wind Speed,Precipitable Water|"
        "2024,1,13,1,0,-3,10,780,2.5,0.4|2024,1,13,1,30,-3,11,780,2.6,0.4|",
        HOUR_1,
        0,
        {"air_temp": 10, "dew_point": -3, "wind_speed": 2.5, "pressure": 780},
    ),
    "TMY3": (
        '999999,"RIDGE INTL",NC,-5.0,36.100,-79.950,273|'
        "Date (MM/DD/YYYY),Time (HH:MM),Dry-bulb (C),Dry-bulb source,Dry-bulb uncert (code),"
        "Wdir (degrees),Wspd (m/s),Lprecip depth (mm),Lprecip quantity (hr)|"
        "01/13/2024,01:00,10,A,7,200,6.2,3,1|01/13/2024,02:00,11,A,7,210,6.0,-9900,99|",
        HOUR_1,
        -5,
        {"air_temp": 10, "wind_speed": 6.2, "wind_dir": 200, "rain": 3},
    ),
    "MIDAS": (
        "ob_time,id,wind_speed_unit_id,wind_direction,wind_speed,air_temperature,rltv_hum|"
        "2024-01-13 01:00:00,3772,4,210,10,5.1,81|2024-01-13 02:00:00,3772,4,220,12,5.2,82",
        HOUR_1,
        0,
        {"air_temp": 5.1, "rel_humidity": 81, "wind_speed": 5.14, "wind_dir": 210},
    ),
    "Open-Meteo": (
        "latitude,longitude,elevation,utc_offset_seconds,timezone,timezone_abbreviation|"
        "52.5,13.4,38.0,7200,Europe/Berlin,GMT+2||"
        "time,temperature_2m (°F),apparent_temperature (°F),precipitation (inch),rain (inch),"
        "snowfall (inch),pressure_msl (hPa),surface_pressure (hPa),wind_speed_10m (kn),"
        "wind_speed_100m (kn),wind_gusts_10m (kn),soil_temperature_0_to_7cm (°F)|"
        "2024-01-13T01:00,50,45,1,0.5,0.1,1013,1008,10,15,20,41|"
        "2024-01-13T02:00,51,46,0,0,0,1013,1008,10,15,20,41||"
        "time,temperature_2m_max (°F)|2024-01-13,60|2024-01-14,61|",
        HOUR_1,
        2,
        {"air_temp": 10, "wind_speed": 5.14, "wind_gust": 10.29, "rain": 25.4, "pressure": 1008}
        | {"soil_temp_0_7cm": 5},
    ),
    "SMHI temperature": (
        SMHI_HOURS.format("Lufttemperatur", "momentanvärde, 1 gång/tim", "degree celsius"),
        HOUR_1,
        0,
        {"air_temp": 1.5},
    ),
    "SMHI wind": (
        SMHI_HOURS.format("Vindhastighet", "medelvärde 10 min, 1 gång/tim", "meter per sekund"),
        HOUR_1,
        0,
        {"wind_speed": 1.5},
    ),
    "SMHI gust": (
        SMHI_HOURS.format("Byvind", "max, 1 gång/tim", "meter per sekund"),
        HOUR_1,
        0,
        {"wind_gust": 1.5},
    ),
    "SMHI minimum": (
        SMHI_DAYS.format("Lufttemperatur", "min, 1 gång per dygn", "celsius"),
        DAY_13,
        None,
        {"air_temp_min": 1.5},
    ),
    "SMHI rain": (
        SMHI_DAYS.format("Nederbördsmängd", "summa 1 dygn, 1 gång/dygn, kl 06", "millimeter"),
        DAY_13,
        None,
        {"rain": 1.5},
    ),
    "POWER in mm/hour": (POWER.format("UTC", "mm/hour"), HOUR_1, 0, {"air_temp": 10, "rain": 24}),
    "POWER in mm/day": (POWER.format("LST", "mm/day"), HOUR_1, None, {"air_temp": 10, "rain": 1}),
    "LCD version 1": (
        LCD.format("99999099999", 50, "0.10", 10),
        HOUR_1,
        None,
        {"air_temp": 10, "wind_speed": 4.47, "wind_dir": None, "rain": 2.54},
    ),
    "LCD version 2": (
        LCD.format("USW00099999", "10.0", 2.5, 4.5),
        HOUR_1,
        None,
        {"air_temp": 10, "wind_speed": 4.5, "wind_dir": None, "rain": 2.5},
    ),
    "ISD": (
        "STATION,DATE,REPORT_TYPE,WND,CIG,TMP,SLP,AA1,MA1,MW1,OC1|"
        '1,2024-01-13T01:00:00,FM-12,"200,1,N,0099,1","22000,1,9,N","-0012,1","99999,9",'
        '"01,0005,9,1","10130,1,10050,1","61,1","0150,1"|'
        '1,2024-01-13T01:00:00,FM-15,"200,1,N,0098,1",,"-0010,1","99999,9",,,,|'
        '1,2024-01-13T02:00:00,FM-15,"999,9,C,0000,1",,"+0500,3","99999,9","06,0050,9,1",,,|',
        HOUR_1,
        0,
        {
            "air_temp": -1.2,
            "wind_speed": 9.9,
            "wind_gust": 15,
            "wind_dir": 200,
            "rain": 0.5,
            "pressure": 1005,
        },
    ),
    "GSOD": (
        "STATION,DATE,TEMP,TEMP_ATTRIBUTES,WDSP,MXSPD,GUST,MAX,MIN,PRCP,FRSHTT|"
        "1,2024-01-13,50,24,10,15,999.9,59,41,99.99,000000|1,2024-01-14,51,24,9,15,20,59,41,0,0|",
        DAY_13,
        None,
        {
            "air_temp": 10,
            "air_temp_max": 15,
            "air_temp_min": 5,
            "wind_speed": 5.14,
            "wind_gust": None,
            "rain": None,
        },
    ),
    "Environment Canada, hours": (
        "Longitude (x),Station Name,Climate ID,Date/Time (LST),Year,Month,Day,Time (LST),Temp (°C),"
        "Temp Flag,Precip. Amount (mm),Wind Dir (10s deg),Wind Spd (km/h),Stn Press (kPa),"
        "Wind Chill|"
        "-75.6,RIDGE A,1,2024-01-13 01:00,2024,01,13,01:00,10,,0.5,27,36,99.5,|"
        "-75.6,RIDGE A,1,2024-01-13 02:00,2024,01,13,02:00,,M,0,28,30,99.6,|",
        HOUR_1,
        None,
        {"air_temp": 10, "wind_speed": 10, "wind_dir": 270, "rain": 0.5, "pressure": 995},
    ),
    "Environment Canada, days": (
        "Climate ID,Date/Time,Max Temp (°C),Min Temp (°C),Mean Temp (°C),Heat Deg Days (°C),"
        "Total Rain (mm),Total Snow (cm),Total Precip (mm),Total Precip Flag,"
        "Dir of Max Gust (10s deg),Spd of Max Gust (km/h)|"
        "1,2024-01-13,3,-5,-1,19,1,2,3,,27,36|1,2024-01-14,2,-6,-2,20,0,0,0,T,,<31|",
        DAY_13,
        None,
        {"air_temp": -1, "air_temp_max": 3, "air_temp_min": -5, "wind_gust": 10, "rain": 3},
    ),
    "Environment Canada, API": (
        "CLIMATE_IDENTIFIER,UTC_DATE,LOCAL_DATE,LOCAL_HOUR,TEMP,WIND_SPEED,WIND_DIRECTION|"
        "1,2024-01-13T06:00:00,2024-01-13 01:00:00,1,10,36,27|"
        "1,2024-01-13T07:00:00,2024-01-13 02:00:00,2,11,30,28|",
        HOUR_1,
        None,
        {"air_temp": 10, "wind_speed": 10, "wind_dir": 270},
    ),
    "KNMI, hours": (
        "# T         : Temperatuur (in 0.1 graden Celsius)|# RH        : Uursom (in 0.1 mm)|"
        "# STN,YYYYMMDD,   HH,    T,   RH,    U|  260,20240113,    1,  100,   -1,   80|"
        "  260,20240113,    2,  101,    5,   81|",
        HOUR_1,
        0,
        {"air_temp": 10, "rel_humidity": 80, "rain": 0},
    ),
    "Meteostat": (
        "year,month,day,hour,temp,temp_source,rhum,rhum_source,wspd,wspd_source|"
        "2024,1,13,1,10,isd_lite,80,isd_lite,36,metar|2024,1,13,2,11,isd_lite,81,isd_lite,30,metar|",
        HOUR_1,
        None,
        {"air_temp": 10, "rel_humidity": 80, "wind_speed": 10},
    ),
    "INMET, station table": (
        "Data;Hora (UTC);Temp. Ins. (C);Temp. Max. (C);Umi. Ins. (%);Umi. Max. (%);"
        "Pto Orvalho Ins. (C);Vel. Vento (m/s);Dir. Vento (m/s);Raj. Vento (m/s);Chuva (mm)|"
        "13/01/2024;0100;10,0;11,0;80,0;85,0;6,7;2,5;200,0;5,5;0,2|"
        "13/01/2024;0200;10,5;11,0;81,0;85,0;6,8;2,6;210,0;5,6;0,0|",
        HOUR_1,
        0,
        {
            "air_temp": 10,
            "air_temp_max": 11,
            "dew_point": 6.7,
            "rel_humidity": 80,
            "wind_speed": 2.5,
            "wind_gust": 5.5,
            "wind_dir": 200,
            "rain": 0.2,
        },
    ),
    "INMET, BDMEP": (
        "Nome: RIDGE|Data Inicial: 2024-01-13|Periodicidade da Medicao: Horaria||"
        "Data Medicao;Hora Medicao;PRECIPITACAO TOTAL, HORARIO(mm);"
        "TEMPERATURA DA CPU DA ESTACAO(°C);TEMPERATURA DO AR - BULBO SECO, HORARIA(°C);|"
        "2024-01-13;0100;,2;25;10;|2024-01-13;0200;0;25;null;|",
        HOUR_1,
        0,
        {"air_temp": 10, "rain": 0.2},
    ),
    "Météo-France": (
        "NUM_POSTE;AAAAMMJJHH;RR1;QRR1;FF;QFF;T;QT;U|21010120;2024011301;0.2;1;3;1;10;1;80|"
        "21010120;2024011302;0;1;4;1;11;1;81|",
        HOUR_1,
        None,
        {"air_temp": 10, "rel_humidity": 80, "wind_speed": 3, "rain": 0.2},
    ),
    "MeteoSwiss": (
        "station_abbr;reference_timestamp;tre200s0;tre005s0;fu3010z0|ABC;13.01.2024 01:00;10;8;36|"
        "ABC;13.01.2024 01:10;11;8;30|",
        HOUR_1,
        0,
        {"air_temp": 10, "wind_speed": 10},
    ),
    "AEMET": (
        "fecha;indicativo;tmed;prec;dir;racha|2024-01-13;9X;10,5;Ip;27;9,0|2024-01-14;9X;9;1;3;8|",
        DAY_13,
        None,
        {"air_temp": 10.5, "wind_gust": 9, "rain": 0},
    ),
    "FMI": (
        "Observation station,Year,Month,Day,Time [UTC],Precipitation amount [mm]|"
        "Ridge,2024,1,13,01:00,-1|Ridge,2024,1,13,02:00,1|",
        HOUR_1,
        0,
        {"rain": 0},
    ),
    "a zone and units in comments": (
        "# Time zone: America/Bogota|# Temp: air temperature (°F)|Date,Temp|"
        "2024-01-13 01:00,50|2024-01-13 02:00,51|",
        HOUR_1,
        -5,
        {"air_temp": 10},
    ),
}


@pytest.mark.parametrize("portal", PORTALS)
def test_a_portals_file_reads_without_options(read, portal):
    text, first, hours, expected = PORTALS[portal]
    record = read(text)
    assert stamps(record)[0] == first
    assert record.utc_offset_s == (None if hours is None else 3600 * hours)
    standard = [name for name in record.columns if name in STANDARD]
    assert {name: values(record, name)[0] for name in standard} == expected
    assert all(record.columns[name].conversion for name in standard)
    assert not any("was recognised" in note for note in record.notes)


@pytest.mark.parametrize("portal", ["ISD", "LCD version 1", "LCD version 2"])
def test_noaas_own_quality_codes_reject_values_and_its_summaries_are_no_rows(read, portal):
    record = read(PORTALS[portal][0])
    assert record.columns["air_temp"].flags.tolist() == [Flag.OBSERVED, Flag.FAILED_QC]
    assert not {"CIG", "MW1", "F_TMP", "DailyPrecipitation"} & record.columns.keys()


def test_a_given_zone_overrules_the_file_with_a_note_if_they_differ(read):
    text = PORTALS["Open-Meteo"][0]  # which is two hours ahead of UTC
    record = read(text, time_zone="America/Bogota")
    assert (str(record.stamps[0]), record.utc_offset_s) == ("2024-01-13T01:00:00", -5 * 3600)
    assert "are read as America/Bogota" in " ".join(record.notes)
    assert read(text, time_zone="Africa/Johannesburg").notes == read(text).notes


def test_a_neighbour_takes_the_stations_zone_only_if_it_states_none():
    options = ReadOptions(time_zone="America/Bogota").shared()
    stamps = ["2024-01-13 12:00", "2024-01-13 13:00"]
    for heading, local in {"time (UTC)": "2024-01-13T07:00", "time": "2024-01-13T12:00"}.items():
        record = read_frame(pd.DataFrame({heading: stamps, "air_temp": [1.0, 2.0]}), options)
        assert (record.stamps[0], record.utc_offset_s) == (np.datetime64(local), -5 * 3600)
        assert record.notes == ()


@pytest.mark.parametrize(
    ("heading", "variable"),
    [("U", "rel_humidity"), ("Temp (°C x10)", "air_temp"), ("P_CALC", "rain")],
)
def test_a_terse_heading_is_not_left_out_in_silence(read, heading, variable):
    record = read(f"time,wind_speed,{heading}|2024-01-13 01:00,1,51|2024-01-13 02:00,2,52")
    assert f'no {variable} was recognised; if it is "{heading}"' in " ".join(record.notes)


def test_rain_in_hundredths_of_an_inch_is_not_read_as_inches(read):
    record = read("time,Rain (0.01 in)|2024-01-13 01:00,100|2024-01-13 02:00,0")
    assert values(record, "rain") == [25.4, 0]


IDEAM_SERIES = {
    "Temperatura seca de las 700, 1300 y 1800": "air_temp",
    "Temperatura del aire a 2 metros": "air_temp",
    "Temperatura seca media diaria": "air_temp",
    "Temperatura mínima del Aire a 2 metros": "air_temp_min",
    "Temperatura seca máxima diaria": "air_temp_max",
    "Temperatura húmeda de las 700, 1300 y 1800": None,
    "Temperatura del suelo a 10 cm": "soil_temp_10cm",
    "Temperatura mínima del Aire a 10 cm absoluta diaria": None,
    "Temperatura del punto de rocío mínima diaria": None,
    "Húmeda relativa calculada horaria": "rel_humidity",
    "Humedad relativa del aire a 2 metros cada 2 minutos": "rel_humidity",
    "Húmeda relativa calculada máxima diaria": None,
    "Humedad relativa del suelo a 50 cm horaria": None,
    "Día pluviométrico (convencional)": "rain",
    "Precipitación acumulada 10 minutos": "rain",
    "Velocidad 10 minutal del viento media horaria": "wind_speed",
    "Velocidad del viento de las 24 horas": "wind_speed",
    "Velocidad del viento máxima del día": "wind_gust",
    "Dirección del viento de las 24 horas en grados": "wind_dir",
    "Dirección del viento en grados de la máxima velocidad en el día": None,
    "Recorrido del viento diario": None,
    "Presión atmosférica horaria": "pressure",
}


@pytest.mark.parametrize(("series", "variable"), IDEAM_SERIES.items())
def test_ideam_names_the_series_apart_from_its_family(read, series, variable):
    header = "CodigoEstacion,Categoria,FechaInstalacion,IdParametro,DescripcionSerie,Fecha,Valor"
    rows = [
        f'21010120,Pluviométrica,15/09/1971 00:00,TEMPERATURA,"{series}",2024-01-{day} 07:00,{day}'
        for day in (13, 14, 15)
    ]
    record = read("|".join([header, *rows]))
    assert list(record.columns) == [variable or series]
    assert record.columns[variable or series].raw.tolist() == [13, 14, 15]
    assert variable is None or record.columns[variable].conversion
